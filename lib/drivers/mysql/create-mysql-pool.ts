import type mysql from 'mysql2';
import type { Connection } from 'mysql2/promise';
import { noop } from '../../core/utils/promises.js';
import {
  type DropInOptions,
  readDropInOptions,
  type SqlPool,
} from '../../sql/drop-in/drop-in-options.js';
import { DropIn } from '../../sql/drop-in/drop-in.js';
import type { Checkout } from '../../sql/drop-in/checkout.js';
import { coreOf } from './core-connection.js';
import { mysqlDriver } from './mysql-driver.js';
import { mysqlDialect } from './mysql.dialect.js';
import { poolConnection, type ValueSettings, valueSettingsIn } from './pool-connection.js';

type ConnectionCallback = (error: unknown, connection?: mysql.PoolConnection) => void;

/**
 * mysql2's own pool with another source of connections, so that `query()`, `execute()`, `promise()`
 * and the rest are the driver's.
 */
function makePool(
  maker: string,
  pool: SqlPool,
  options: DropInOptions,
  settings: ValueSettings | undefined,
): mysql.Pool {
  const dropIn = new DropIn(pool, mysqlDialect, options, maker);
  const face = mysqlDriver.load().createPool({ ...settings });
  let ended: Promise<void> | undefined;

  face.on('newListener', (event) => {
    if (event === 'connection')
      dropIn.onNewConnection((object) => void face.emit(event, coreOf(object as Connection)));
  });

  function serve(checkout: Checkout, callback: ConnectionCallback): void {
    const connection = poolConnection(checkout, settings, () => face.emit('release', connection));
    face.emit('acquire', connection);
    callback(null, connection);
  }

  function getConnection(callback: ConnectionCallback): void {
    const refuse = (error: unknown) => process.nextTick(callback, error);
    if (ended) return refuse(new Error('Pool is closed.'));
    if (face.listenerCount('enqueue') > 0 && pool.internals.isSaturated()) face.emit('enqueue');
    dropIn.checkOut(undefined, (checkout) => process.nextTick(serve, checkout, callback), refuse);
  }

  return Object.assign(face, {
    getConnection,
    releaseConnection: (connection: mysql.PoolConnection) => connection.release(),
    end(callback: () => void = noop): void {
      void (ended ??= dropIn.drain()).then(() => process.nextTick(callback));
    },
  });
}

/**
 * A mysql2 pool for an ORM, whose connections are leases of `pool`. Inside a transaction on `pool`,
 * its statements join that. Its `end()` leaves `pool` open. Call `promise()` for the promise API.
 */
export function createMysqlPool(pool: SqlPool, options?: DropInOptions): mysql.Pool {
  const maker = 'createMysqlPool';
  return makePool(maker, pool, readDropInOptions(maker, pool, options), undefined);
}

/** A stand-in for the `mysql2` module whose pools are `createMysqlPool()`'s, for TypeORM's `driver`. */
export function createMysqlDriver(pool: SqlPool, options?: DropInOptions): typeof mysql {
  const maker = 'createMysqlDriver';
  const checked = readDropInOptions(maker, pool, options);
  const createPool = (config: unknown) => makePool(maker, pool, checked, valueSettingsIn(config));
  return Object.create(mysqlDriver.load(), {
    createPool: { value: createPool, enumerable: true },
  }) as typeof mysql;
}
