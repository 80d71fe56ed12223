import type mysql from 'mysql2';
import { OrmLink } from '../../orms/common/orm-link.js';
import { sequelizeHooks } from '../../orms/sequelize/sequelize-hooks.js';
import type { SequelizeDialect, SequelizeHooks } from '../../orms/sequelize/sequelize.interface.js';
import type { DropInOptions, SqlPool } from '../../sql/drop-in/drop-in-options.js';
import { createMysqlPool } from './create-mysql-pool.js';

interface ManagerClass {
  _typecast(...args: unknown[]): unknown;
}

const DIALECT: SequelizeDialect = {
  settings: ({ options, connectionManager: manager }, { dialectOptions }) => ({
    // Without it, an update counts the rows that it found, and upsert() cannot tell that it made none.
    flags: '-FOUND_ROWS',
    timezone: offsetOf(options.timezone),
    typeCast: (manager.constructor as unknown as ManagerClass)._typecast.bind(manager),
    bigNumberStrings: false,
    supportBigNumbers: true,
    ...dialectOptions,
  }),

  async setUp({ options }, { keepDefaultTimezone }, connection) {
    if (keepDefaultTimezone) return;
    const offset = offsetOf(options.timezone);
    await (connection as mysql.Connection).promise().query('SET time_zone = ?', [offset]);
  },
};

/** A server may have no table of zones, so Sequelize sends a named one's present offset. */
function offsetOf(timeZone: string): string {
  if (!timeZone.includes('/')) return timeZone;
  const text = new Date().toLocaleString('en', { timeZone, timeZoneName: 'longOffset' });
  return /GMT([+-][\d:]+)/.exec(text)?.[1] ?? '+00:00';
}

/**
 * Makes Sequelize 6 take its connections from `pool`. The options are those of `createMysqlPool`.
 *
 * ```ts
 * new Sequelize({ dialect: 'mysql', hooks: createSequelizeHooks(pool) });
 * ```
 */
export function createSequelizeHooks(pool: SqlPool, options?: DropInOptions): SequelizeHooks {
  return sequelizeHooks(OrmLink.of(createMysqlPool(pool, options))!, DIALECT);
}
