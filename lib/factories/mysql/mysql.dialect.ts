import type { Connection } from 'mysql2/promise';
import type { SqlDialect } from '../sql/sql-dialect.interface.js';
import { isInTransaction, isStatusKnown, refreshStatus } from './session-status.js';

/** Overrides a `completion_type` that would open another transaction or hang up. */
const PLAINLY = 'AND NO CHAIN NO RELEASE';

export const mysqlDialect: SqlDialect<Connection> = {
  async inTransaction(db) {
    if (!isStatusKnown(db)) await refreshStatus(db, 'DO 0');
    return isInTransaction(db);
  },
  commit: (db) => refreshStatus(db, `COMMIT ${PLAINLY}`),
  rollback: (db) => refreshStatus(db, `ROLLBACK ${PLAINLY}`),
  close: (db) => db.destroy(),
};
