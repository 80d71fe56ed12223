import { promisify } from 'node:util';
import type mysql from 'mysql2';
import type { Connection } from 'mysql2/promise';
import type { OnConnect, OrmDriver } from '../../orms/common/orm-link.js';
import { coreOf } from './core-connection.js';

/** What the ORMs' bindings need of mysql2. */
export function mysqlOrmDriver(
  createPool: (config: unknown, onConnect?: OnConnect) => mysql.Pool,
): OrmDriver {
  return {
    database: 'mysql',
    open(settings, onConnect) {
      const pool = createPool(settings, onConnect);
      return {
        pool,
        acquire: promisify(pool.getConnection.bind(pool)),
        release: (client, destroy) =>
          (client as mysql.PoolConnection)[destroy ? 'destroy' : 'release'](),
        end: promisify(pool.end.bind(pool)),
      };
    },
    connectionOf: (object) => coreOf(object as Connection),
  };
}
