import type { Client } from 'pg';
import { transactionOnHandle } from '../../sql/transaction-on-handle.js';
import { postgresDialect } from './pg-connection.js';

/**
 * Runs `work` in a transaction, which commits if it resolves and rolls back if it rejects. Inside
 * another transaction it uses a savepoint. Concurrent calls on one lease take turns.
 *
 * It rejects if the server did not commit, as when `work` caught a statement's error.
 */
export function transaction<R>(db: Client, work: (db: Client) => R | PromiseLike<R>): Promise<R> {
  return transactionOnHandle(db, postgresDialect, work);
}
