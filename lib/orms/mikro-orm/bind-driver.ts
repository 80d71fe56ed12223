import { PoolConfigError } from '../../core/index.js';
import { OrmLink } from '../common/orm-link.js';
import { warnIgnored } from '../common/settings-check.js';
import { allowLocksInBuilders, allowLocksInManager } from './locks.js';
import type { Driver } from './mikro-orm.interface.js';
import { replacePool } from './replace-pool.js';
import { deferTransactionEvents } from './transaction-events.js';

/**
 * Gives a MikroORM driver class that takes its connections from a drop-in pool, and knows of the
 * pool's transactions: row locks work inside `@Transactional()`, and subscribers hear of the real commit.
 *
 * ```ts
 * MikroORM.init({ driver: bindDriver(PostgreSqlDriver, createPgPool(pool)), dbName, entities });
 * ```
 */
export function bindDriver<DriverClass extends new (config: never) => object>(
  driverClass: DriverClass,
  dropIn: object,
): DriverClass {
  const link = OrmLink.require(
    dropIn,
    'bindDriver() needs a pool from createPgPool() or createMysqlPool() as its second argument',
  );
  const Base = driverClass as unknown as new (config: unknown) => Driver;
  if (typeof (Base?.prototype as Partial<Driver> | undefined)?.createQueryBuilder !== 'function') {
    throw new PoolConfigError(link.pool.name, [
      "bindDriver() needs MikroORM's PostgreSqlDriver or MySqlDriver class",
    ]);
  }

  class PooledDriver extends Base {
    constructor(config: unknown) {
      super(config);
      link.attachTo(this);
      if (this.replicas.splice(0).length > 0)
        warnIgnored(link.pool, 'replicas', "Give them to the pool's readReplicas.");
      replacePool(this, link);
      deferTransactionEvents(this.connection, link);
    }

    override createEntityManager(...args: unknown[]) {
      return allowLocksInManager(super.createEntityManager(...args), link);
    }

    override createQueryBuilder(...args: unknown[]) {
      return allowLocksInBuilders(super.createQueryBuilder(...args));
    }
  }
  // MikroORM's tools and Nest's module tell drivers apart by name.
  return Object.defineProperty(PooledDriver, 'name', {
    value: Base.name,
  }) as unknown as DriverClass;
}
