import type { Client } from 'pg';
import type { SqlDialect } from '../sql/sql-dialect.interface.js';
import { internals } from './client-internals.js';

export const postgresDialect: SqlDialect<Client> = {
  async inTransaction(db) {
    // pg rejects a failed query before it has the new status. An empty one is allowed in any state.
    if (!internals(db).readyForQuery) await db.query('');
    return db.getTransactionStatus() !== 'I';
  },

  async commit(db) {
    const { command } = await db.query('COMMIT');
    if (command === 'ROLLBACK') {
      throw new Error(
        'PostgreSQL rolled the transaction back, because a statement in it failed and its error ' +
          'was caught. To carry on after an error, run that statement in a nested transaction().',
      );
    }
  },

  rollback: (db) => db.query('ROLLBACK'),
  close: (db) => db.end(),
};
