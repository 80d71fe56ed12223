import type {
  CreateContext,
  KeyedCreateContext,
  KeyedPooledObjectFactory,
  PooledObjectFactory,
  PooledObjectHooks,
} from '../../core/interfaces/pooled-object-factory.interface.js';
import { abortable } from '../common/abortable.js';
import { toDriverConfig, type ConfigFormat } from './driver-config.js';
import type { ConfigByKey } from './sql-factory-options.interface.js';

interface SqlDriver<Config, T extends object> extends PooledObjectHooks<T> {
  format: ConfigFormat<Config>;
  /** How transactions are run on these connections. */
  dialect: unknown;
  connect(this: void, config: Config, context: CreateContext): Promise<T>;
}

const DEFAULTS = Object.freeze({
  // A connection that was in use a moment ago has just passed the best test there is.
  testOnBorrow: true,
  validateAfterInactivityMillis: 500,
  // Lets the pool follow a DNS change, and bounds what a server session accumulates.
  maxLifetimeMillis: 30 * 60_000,
});

/** A plain factory for fixed settings, or a keyed one for a function from key to settings. */
export function sqlFactory<Config extends object, T extends object>(
  source: Config | string | ConfigByKey<Config>,
  { format, connect, ...hooks }: SqlDriver<Config, T>,
): PooledObjectFactory<T> | KeyedPooledObjectFactory<T> {
  if (typeof source !== 'function') {
    const config = toDriverConfig(source, format, 'was given');
    return {
      ...hooks,
      database: true,
      defaults: DEFAULTS,
      create: (context: CreateContext) => connect(config, context),
    };
  }

  return {
    ...hooks,
    database: true,
    defaults: DEFAULTS,
    keyed: true,
    async create(context: KeyedCreateContext) {
      const { key, signal } = context;
      const found = await abortable(signal, Promise.resolve(source(key)), () => {});
      const origin = `got, for the key ${JSON.stringify(key)},`;
      return connect(toDriverConfig(found, format, origin), context);
    },
  };
}
