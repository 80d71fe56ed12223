import type { AnyPool } from '../../core/base-generic-object-pool.js';
import { PoolConfigError } from '../../core/index.js';

export type Settings = Record<string, unknown>;

/** What an ORM would have connected with, beside one of the pool's connections. */
export interface Comparison {
  /** What the ORM's TLS settings ask for and the connection lacks. */
  lacks: string | undefined;
  /** The names of the other settings that the connection does not have as the ORM gives them. */
  differing: string[];
}

/** The settings of the drivers' and the ORMs' own pools, and ours for the same job. */
const POOL_SETTINGS: Record<string, string | undefined> = {
  max: 'maxTotal',
  connectionLimit: 'maxTotal',
  min: 'minIdle',
  maxIdle: 'maxIdle',
  maxUses: 'maxUses',
  queueLimit: 'maxWaiters',
  waitForConnections: 'blockWhenExhausted',
  idle: 'softMinEvictableIdleTimeMillis',
  idleTimeout: 'softMinEvictableIdleTimeMillis',
  idleTimeoutMillis: 'softMinEvictableIdleTimeMillis',
  maxLifetimeSeconds: 'maxLifetimeMillis',
  maxConnectionLifetimeMillis: 'maxLifetimeMillis',
  acquire: 'maxWaitMillis',
  acquireTimeoutMillis: 'maxWaitMillis',
  acquireConnectionTimeout: 'maxWaitMillis',
  connectionTimeoutMillis: 'maxWaitMillis',
  createTimeoutMillis: 'createTimeoutMillis',
  evict: 'timeBetweenEvictionRunsMillis',
  reapIntervalMillis: 'timeBetweenEvictionRunsMillis',
};

/** A replica has its own, whichever server the ORM has in mind. */
const ADDRESS = ['host', 'port', 'socketPath', 'user', 'password', 'database'];

const warned = new WeakMap<AnyPool, Set<string>>();

/** Warns once for each pool, however often an ORM reconnects. No value is named: it may be a secret. */
export function warnIgnored(pool: AnyPool, name: string, advice: string): void {
  const text = `the ORM's setting "${name}" has no effect on this pool. ${advice}`;
  const given = warned.get(pool) ?? new Set();
  if (given.has(text)) return;
  warned.set(pool, given.add(text));
  pool.internals.warn('SETTING_IGNORED', text);
}

/** Warns of each of these settings of an ORM's own pool, unless our pool has the same value. */
export function checkPoolSettings(pool: AnyPool, settings: Settings): void {
  for (const [name, value] of givenIn(settings)) {
    const ours = POOL_SETTINGS[name];
    const wanted = name === 'maxLifetimeSeconds' ? Number(value) * 1000 : Number(value);
    if (!ours) warnIgnored(pool, name, 'The pool makes, checks and closes its own connections.');
    else if (Number((pool.config as Settings)[ours]) !== wanted) {
      const also = name === 'connectionTimeoutMillis' ? ' and createTimeoutMillis' : '';
      warnIgnored(pool, name, `Set ${ours}${also} in the pool's config.`);
    }
  }
}

/**
 * Gives the function that a drop-in calls with each connection before it lends it. That throws if the
 * connection is less secure than the ORM's settings ask, and warns of other differences.
 */
export function settingsCheck<T extends object>(
  pool: AnyPool,
  factoryName: string,
  settings: Settings,
  compare: (settings: Settings, connection: T) => Comparison,
): ((connection: object, isReplica: boolean) => void) | undefined {
  const given = givenIn(settings);
  const isOfPool = ([name]: [string, unknown]) => Object.hasOwn(POOL_SETTINGS, name);
  checkPoolSettings(pool, Object.fromEntries(given.filter(isOfPool)));
  const others = given.filter((entry) => !isOfPool(entry));
  if (others.length === 0) return undefined;

  const passed = new WeakSet<object>();
  return (connection, isReplica) => {
    if (passed.has(connection)) return;
    const { lacks, differing } = compare(Object.fromEntries(others), connection as T);
    if (lacks) {
      throw new PoolConfigError(pool.name, [
        `the ORM's settings ask for ${lacks}, which the pool's connection lacks. Give the same ssl setting to ${factoryName}()`,
      ]);
    }
    const unexpected = differing.filter((name) => !isReplica || !ADDRESS.includes(name));
    for (const name of unexpected) warnIgnored(pool, name, `Give it to ${factoryName}().`);
    passed.add(connection);
  };
}

function givenIn(settings: Settings): [string, unknown][] {
  return Object.entries(settings).filter(([, value]) => (value ?? '') !== '');
}
