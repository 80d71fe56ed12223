import type { AnyPool } from '../core/base-generic-object-pool.js';
import { HANDLE } from '../core/handle/lease-handle.js';
import type { DriverConnection, SqlDialect } from './driver-connection.js';
import { fakeDialect } from './fake-dialect.js';
import type { Holding } from '../context/holding.js';
import { SharedConnection } from './shared-connection.js';
import { SqlClient } from './sql-client.js';
import type { Transaction } from './transaction.js';

/** Reading this property of a handle that a transaction gave out gives that transaction. */
const BOUND = Symbol('transaction');

const drivers = new WeakMap<object, DriverConnection>();

export function dialectOf(pool: AnyPool): SqlDialect | undefined {
  return pool.internals.factory.dialect as SqlDialect | undefined;
}

export function currentLoanOf(object: object): SharedConnection | undefined {
  const sender = drivers.get(object)?.sender as SqlClient | undefined;
  return sender && !sender.isOver ? sender.connection : undefined;
}

/** Begins to order the statements of a driver's connection, for as long as its loan lasts. */
export function shareConnection(
  object: object,
  dialect: SqlDialect,
  holding?: Holding,
): SharedConnection {
  if (holding?.connection) return holding.connection;
  let driver = drivers.get(object);
  if (!driver) drivers.set(object, (driver = dialect.attach(object)));
  const connection = new SharedConnection(driver, holding);
  driver.sender = new SqlClient(connection, 'handle');
  if (holding) holding.connection = connection;
  return connection;
}

export function shareIfSql(holding: Holding): void {
  const dialect = dialectOf(holding.pool);
  // Behind a test's factory there may be a real client, which transaction() must find untouched.
  if (dialect && dialect !== fakeDialect) shareConnection(holding.lease.object, dialect, holding);
}

/** For a factory to call as a connection comes back, before it sends anything. */
export function endLoan(object: object): void {
  const driver = drivers.get(object);
  if (!driver?.sender) return;
  const { connection } = driver.sender as SqlClient;
  driver.sender = undefined;
  connection.end({ flush: true });
}

/** A handle whose statements are inside `transaction`, whichever async context they come from. */
export function bindHandle<T extends object>(handle: T, transaction: Transaction): T {
  const client = new SqlClient(transaction.connection, 'handle', transaction);
  const bound: T = new Proxy(handle, {
    get(target, name) {
      if (name === BOUND) return transaction;
      const value: unknown = Reflect.get(target, name);
      if (name === HANDLE || name === 'constructor' || typeof value !== 'function') return value;
      return (...args: unknown[]) => {
        const result = client.through((): unknown => Reflect.apply(value, target, args));
        return result === target ? bound : result;
      };
    },
  });
  return bound;
}

export function boundTransactionOf(handle: object): Transaction | undefined {
  return (handle as { [BOUND]?: Transaction })[BOUND];
}
