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
import { callbackOf, type Command, coreOf } from './core-connection.js';
import { mysqlDriver } from './mysql-driver.js';
import { mysqlDialect } from './mysql-connection.js';
import { poolConnection, type ValueSettings, valueSettingsIn } from './pool-connection.js';
import { watchRowStream } from './row-stream.js';

type Method = (...args: unknown[]) => Command | undefined;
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
  /** Set while the pool's `query()` or `execute()` asks for its connection. */
  let isSingleUse = false;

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
    const single = isSingleUse ? { text: undefined } : undefined;
    isSingleUse = false;
    if (ended) return refuse(new Error('Pool is closed.'));
    if (face.listenerCount('enqueue') > 0 && pool.internals.isSaturated()) face.emit('enqueue');
    dropIn.checkOut(single, (checkout) => process.nextTick(serve, checkout, callback), refuse);
  }

  function singleUse(method: Method): Method {
    return (...args) => {
      isSingleUse = true;
      try {
        const command = method.apply(face, args);
        // Its caller may ask for a stream before there is a connection.
        if (command && !callbackOf(command)) watchRowStream(command);
        return command;
      } finally {
        isSingleUse = false;
      }
    };
  }

  const { query, execute } = face as unknown as Record<'query' | 'execute', Method>;
  return Object.assign(face, {
    query: singleUse(query),
    execute: singleUse(execute),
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
