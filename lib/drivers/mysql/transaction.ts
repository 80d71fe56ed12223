import type { Connection } from 'mysql2/promise';
import { transactionOnHandle } from '../../sql/transaction-on-handle.js';
import { mysqlDialect } from './mysql-connection.js';

/**
 * Runs `work` in a transaction, which commits if it resolves and rolls back if it rejects. Inside
 * another transaction it uses a savepoint. Concurrent calls on one lease take turns.
 *
 * It rejects if the server ended the transaction early, as when `work` caught a deadlock error.
 */
export function transaction<R>(
  db: Connection,
  work: (db: Connection) => R | PromiseLike<R>,
): Promise<R> {
  return transactionOnHandle(db, mysqlDialect, work);
}
