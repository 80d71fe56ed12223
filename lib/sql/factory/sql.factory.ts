import type { AnyPool } from '../../core/base-generic-object-pool.js';
import type {
  CreateContext,
  KeyedCreateContext,
  KeyedPooledObjectFactory,
  PooledObjectFactory,
  PooledObjectHooks,
} from '../../core/interfaces/pooled-object-factory.interface.js';
import { abortable } from '../../core/utils/abortable.js';
import { DataSource } from '../data-source.js';
import { SqlConnection } from '../sql-connection.js';
import { toDriverConfig, type ConfigFormat } from './driver-config.js';
import { exitOnIdle } from './exit-on-idle.js';
import { FailoverWatch, type Renewals } from './failover-watch.js';
import type { ConfigByKey } from './sql-factory-options.interface.js';

interface SqlDriver<Config, T extends object> extends PooledObjectHooks<T> {
  format: ConfigFormat;
  allowExitOnIdle: boolean | undefined;
  socketOf(this: void, object: T): object;
  connect(this: void, config: Config, context: CreateContext, failover: FailoverWatch): Promise<T>;
}

const DEFAULTS = Object.freeze({
  // A connection that was in use a moment ago has just passed the best test there is.
  testOnBorrow: true,
  validateAfterInactivityMillis: 500,
  // Lets the pool follow a DNS change, and bounds what a server session accumulates.
  maxLifetimeMillis: 30 * 60_000,
  createBackoffMillis: 1000,
});

/** The drivers' own pools take these among the connection's settings. */
const POOL_SETTINGS = {
  max: 'maxTotal',
  connectionLimit: 'maxTotal',
  min: 'minIdle',
  maxIdle: 'maxIdle',
  maxUses: 'maxUses',
  queueLimit: 'maxWaiters',
  idleTimeout: 'softMinEvictableIdleTimeMillis',
  idleTimeoutMillis: 'softMinEvictableIdleTimeMillis',
  maxLifetimeSeconds: 'maxLifetimeMillis',
};

const ADVICE = {
  ...Object.fromEntries(
    Object.entries(POOL_SETTINGS).map(([name, ours]) => [name, `Set ${ours} in the pool's config`]),
  ),
  allowExitOnIdle: "Set it in the factory's second argument",
  resetOnRelease: "Set resetSession in the factory's second argument",
  onConnect: "Use a drop-in pool's connect event",
  verify: "Use a drop-in pool's connect event",
};

/** From the start, so that even an object from `pool.use()` leads back to its pool. */
const initPool = (pool: AnyPool) => void DataSource.of(pool);

const activityOf = (object: object, lentAt: number, now: number) =>
  SqlConnection.find(object)?.activity(lentAt, now);

/** A cancel that is still on its way would hit the next holder's statement. */
function afterCancel<T extends object>(hooks: PooledObjectHooks<T>) {
  const reset = (object: T) => hooks.passivate?.(object);
  return (object: T) => {
    const cancel = SqlConnection.find(object)?.pendingCancel;
    return cancel ? cancel.then(() => reset(object)) : reset(object);
  };
}

/** A plain factory for fixed settings, or a keyed one for a function from key to settings. */
export function sqlFactory<Config extends object, T extends object>(
  source: Config | string | ConfigByKey<Config>,
  { format, connect, allowExitOnIdle, socketOf, ...hooks }: SqlDriver<Config, T>,
): PooledObjectFactory<T> | KeyedPooledObjectFactory<T> {
  const renewals: Renewals = new Map();
  const unreported = new Map(Object.entries(ADVICE));
  const idling = allowExitOnIdle ? exitOnIdle(hooks, socketOf) : undefined;
  const passivate = afterCancel(idling ?? hooks);
  const factory = {
    ...hooks,
    ...idling,
    passivate,
    activityOf,
    initPool,
    database: true,
    defaults: DEFAULTS,
  };

  function read(found: unknown, key?: string): Config {
    const config = toDriverConfig(found, format, key);
    for (const [name, advice] of unreported) {
      if (!(name in config)) continue;
      unreported.delete(name);
      process.emitWarning(
        `${format.factoryName} ignores "${name}", which is a setting of the driver's own pool. ${advice}.`,
      );
    }
    return config as Config;
  }

  const open = (config: Config, context: CreateContext) =>
    connect(config, context, new FailoverWatch(renewals, context));

  if (typeof source !== 'function') {
    const config = read(source);
    return { ...factory, create: (context: CreateContext) => open(config, context) };
  }
  return {
    ...factory,
    keyed: true,
    async create(context: KeyedCreateContext) {
      const { key, signal } = context;
      const found = await abortable(signal, Promise.resolve(source(key)), () => {});
      return open(read(found, key), context);
    },
  };
}
