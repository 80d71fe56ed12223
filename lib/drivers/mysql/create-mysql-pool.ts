import type mysql from 'mysql2';
import type { Connection } from 'mysql2/promise';
import { noop } from '../../core/utils/promises.js';
import { type OnConnect, OrmLink } from '../../orms/common/orm-link.js';
import { type Settings, settingsCheck } from '../../orms/common/settings-check.js';
import { serveAsConnectionPool } from '../../orms/knex/connection-pool-option.js';
import {
  type DropInOptions,
  readDropInOptions,
  type SqlPool,
} from '../../sql/drop-in/drop-in-options.js';
import { DropIn } from '../../sql/drop-in/drop-in.js';
import type { Checkout } from '../../sql/drop-in/checkout.js';
import { compareMysqlSettings } from './compare-settings.js';
import { callbackOf, type Command, coreOf } from './core-connection.js';
import { mysqlDriver } from './mysql-driver.js';
import { mysqlDialect } from './mysql-connection.js';
import { mysqlOrmDriver } from './orm-driver.js';
import { poolCluster } from './pool-cluster.js';
import { poolConnection, valueSettingsIn } from './pool-connection.js';
import { watchRowStream } from './row-stream.js';

type Method = (...args: unknown[]) => Command | undefined;
type ConnectionCallback = (error: unknown, connection?: mysql.PoolConnection) => void;

/** mysql2 has no public counts, so apps' metrics read the lengths of its queues. */
function showCounts(face: mysql.Pool, { internals }: SqlPool): void {
  const queueOf = (count: 'total' | 'idle' | 'queued') => ({
    get: () => ({ length: internals.occupancy()[count] }),
  });
  Object.defineProperties(face, {
    _allConnections: queueOf('total'),
    _freeConnections: queueOf('idle'),
    _connectionQueue: queueOf('queued'),
  });
  const get = () => internals.capsOf(undefined).total;
  Object.defineProperty(face.config, 'connectionLimit', { get, set: noop });
}

/**
 * mysql2's own pool with another source of connections, so that `query()`, `execute()`, `promise()`
 * and the rest are the driver's.
 */
function makePool(
  maker: string,
  pool: SqlPool,
  options: DropInOptions,
  config: unknown,
  onConnect: OnConnect | undefined,
): mysql.Pool {
  const given = (typeof config === 'string' ? { uri: config } : Object(config)) as Settings;
  const settings = valueSettingsIn(given);
  const check = settingsCheck(pool, 'mysqlFactory', given, compareMysqlSettings);
  const dropIn = new DropIn(pool, mysqlDialect, options, maker, check);
  const face = mysqlDriver.load().createPool({ ...settings });
  let ended: Promise<void> | undefined;
  /** Set while the pool's `query()` or `execute()` asks for its connection. */
  let isSingleUse = false;

  if (onConnect) dropIn.onNewConnection((object) => onConnect(coreOf(object as Connection)));
  const greet = async (object: object) => face.emit('connection', coreOf(object as Connection));
  face.on('newListener', (event) => event === 'connection' && dropIn.onNewConnection(greet));
  showCounts(face, pool);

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
    let mustWait = face.listenerCount('enqueue') > 0 && pool.internals.isSaturated();
    const served = (checkout: Checkout) => {
      // A full pool is no obstacle to a caller that has a lease.
      mustWait = false;
      process.nextTick(serve, checkout, callback);
    };
    dropIn.checkOut(single, served, refuse);
    if (mustWait) face.emit('enqueue');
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

function poolMaker(maker: string, pool: SqlPool, given: DropInOptions | undefined) {
  const options = readDropInOptions(maker, pool, given);
  const createPool = (config?: unknown, onConnect?: OnConnect): mysql.Pool => {
    const face = link.attachTo(makePool(maker, pool, options, config, onConnect));
    serveAsConnectionPool(face);
    return face;
  };
  const link = new OrmLink(pool, options, mysqlOrmDriver(createPool));
  return { createPool, link };
}

/**
 * A mysql2 pool for an ORM, whose connections are leases of `pool`. Inside a transaction on `pool`,
 * its statements join that. Its `end()` leaves `pool` open. Call `promise()` for the promise API.
 */
export function createMysqlPool(pool: SqlPool, options?: DropInOptions): mysql.Pool {
  return poolMaker('createMysqlPool', pool, options).createPool();
}

/** A stand-in for the `mysql2` module whose pools are `createMysqlPool()`'s, for TypeORM's `driver`. */
export function createMysqlDriver(pool: SqlPool, options?: DropInOptions): typeof mysql {
  const { createPool, link } = poolMaker('createMysqlDriver', pool, options);
  const driver = Object.create(mysqlDriver.load(), {
    createPool: { value: createPool, enumerable: true },
    createPoolCluster: { value: () => poolCluster(pool, createPool), enumerable: true },
  }) as typeof mysql;
  return link.attachTo(driver);
}
