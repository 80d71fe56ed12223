import {
  GenericKeyedObjectPool,
  GenericObjectPool,
  type KeyedPooledObjectFactory,
  PoolConfigError,
  type PooledObjectFactory,
  PoolError,
} from '../core/index.js';
import { throwingFaults } from '../core/config/read-settings.js';
import { orInfinity } from '../core/config/value-types.js';
import { allFinished } from '../core/utils/promises.js';
import { describeError, describePool, quote } from '../core/utils/text.js';
import type { AnyPool, PoolLocator } from '../nest/pool-locator.js';
import { writeLog } from '../nest/pool-logger.js';
import { DataSource } from '../sql/data-source.js';
import { runOrmHooksWith } from '../orms/common/outer-transaction.js';
import { AfterCommitHooks } from './after-commit-hooks.js';
import type { AnyPoolFactory, PoolSettings } from './interfaces/pool-definition.interface.js';
import { logBackgroundErrors, nestLogWriter } from './pool-log.js';
import { type AppSettings, readOwnSettings } from './read-options.js';
import { findReplicas, readReplicaSettings, type ReplicaSettings } from './read-replicas.js';

type Pool = GenericObjectPool<object> | GenericKeyedObjectPool<object>;

interface Registered {
  readonly pool: Pool;
  readonly failFast: boolean | undefined;
  readonly replicas: ReplicaSettings | undefined;
}

function needsKey(factory: unknown): boolean {
  return (factory as { keyed?: boolean } | undefined)?.keyed === true;
}

/** The pools of one app. */
export class PoolRegistry implements PoolLocator {
  readonly shutdownTimeoutMillis: number;
  readonly afterCommitHooks = new AfterCommitHooks();
  // Truly private, so that logging a provider, which has the registry, prints no settings.
  readonly #defaults: AppSettings['defaults'];
  readonly #pools = new Map<string, Registered>();

  constructor({ defaults, shutdownTimeoutMillis }: AppSettings) {
    this.shutdownTimeoutMillis = shutdownTimeoutMillis;
    this.#defaults = defaults;
  }

  /** `factory` is what `settings.factory` became, or what a test has put in its place. */
  add(name: string, settings: PoolSettings, factory: AnyPoolFactory): AnyPool {
    const faults = this.#pools.has(name) ? ['Another pool in this app has the same name'] : [];
    const own = readOwnSettings(settings, faults);
    const keyed = own.keyed ?? (needsKey(factory) || needsKey(settings?.factory));
    const replicas = readReplicaSettings(own.readReplicas, faults);
    if (replicas && !factory?.dialect)
      faults.push('readReplicas needs a factory from postgresFactory() or mysqlFactory()');
    let pool: Pool | undefined;
    try {
      pool = this.build(name, settings ?? {}, factory, keyed, own.budget);
    } catch (error) {
      if (!(error instanceof PoolConfigError)) throw error;
      faults.push(...error.faults);
    }
    if (!pool || faults.length > 0) {
      // The app will not start, so no shutdown hook will stop the others from topping up.
      void Promise.all([pool?.close(), this.closeAll()]);
      throw new PoolConfigError(name, faults);
    }
    logBackgroundErrors(pool);
    runOrmHooksWith(pool, (holder, hook) => this.afterCommitHooks.run(name, holder, hook));
    if (replicas) DataSource.of(pool).expectReplicas(replicas.maxLagMillis);
    this.#pools.set(name, { pool, failFast: own.failFast, replicas });
    return pool;
  }

  has(name: string): boolean {
    return this.#pools.has(name);
  }

  get(name: string): AnyPool {
    const registered = this.#pools.get(name);
    if (registered) return registered.pool;
    throw this.notFound(name, 'is not registered');
  }

  notFound(name: string, problem: string): PoolError {
    const known = this.names().map(quote).join(', ') || 'none';
    return new PoolError(
      'POOL_NOT_FOUND',
      name,
      `${describePool(String(name))} ${problem}. The app's pools are: ${known}. ` +
        'Register one with PoolModule.forFeature().',
    );
  }

  names(): string[] {
    return [...this.#pools.keys()];
  }

  /** Whether the pool is one of another's `readReplicas`. */
  isReplica(name: string): boolean {
    return [...this.#pools.values()].some(({ replicas }) => replicas?.pools.includes(name));
  }

  /** Checks every pool's `readReplicas`, and measures their lag for the first time. */
  startReplicas(): Promise<void> {
    const primaries = [...this.#pools.values()].filter(({ replicas }) => replicas);
    const found = primaries.map((primary) =>
      throwingFaults(primary.pool.name, (faults) => findReplicas(primary, this.#pools, faults)),
    );
    return allFinished(primaries.map(({ pool }, i) => DataSource.of(pool).useReplicas(found[i]!)));
  }

  /** Makes every pool's first objects. */
  warmUp(): Promise<void> {
    return allFinished(
      [...this.#pools.values()].map(({ pool, failFast = !this.isReplica(pool.name) }) =>
        pool.preparePool().catch((error: unknown) => {
          if (failFast) throw error;
          const text = `Starting without the first objects: ${describeError(error)}`;
          writeLog('warn', { pool: pool.name, code: 'CREATE_FAILED' }, text);
        }),
      ),
    );
  }

  /** `afterCommit()` functions may need the pools, and calls that are still running may start more. */
  async closeAll(): Promise<void> {
    const { afterCommitHooks: hooks, shutdownTimeoutMillis } = this;
    const limit = orInfinity(shutdownTimeoutMillis);
    const startedAt = performance.now();
    const timeLeft = () => Math.max(0, Math.ceil(limit - (performance.now() - startedAt)));
    if (hooks.isBusy) await hooks.finished(limit);
    const timeoutMillis = timeLeft();
    const pools = [...this.#pools.values()].map(({ pool }) => pool);
    const stopping = pools.flatMap((pool) => DataSource.find(pool)?.router?.stop() ?? []);
    await Promise.all([...stopping, ...pools.map((pool) => pool.close({ timeoutMillis }))]);
    if (hooks.isBusy) await hooks.finished(timeLeft());
    hooks.abandon();
  }

  private build(
    name: string,
    settings: PoolSettings,
    factory: AnyPoolFactory,
    keyed: boolean,
    budget: PoolSettings['budget'],
  ): Pool {
    const { config, keyedConfig, abandoned: shared } = this.#defaults ?? {};
    const abandoned = Object.assign({}, shared, { logWriter: shared?.logWriter ?? nestLogWriter });
    const rest = [settings.config, settings.abandoned] as const;
    const context = { name, budget };
    return keyed
      ? new GenericKeyedObjectPool(factory as KeyedPooledObjectFactory<object>, ...rest, {
          ...context,
          defaults: { config: keyedConfig, abandoned },
        })
      : new GenericObjectPool(factory as PooledObjectFactory<object>, ...rest, {
          ...context,
          defaults: { config, abandoned },
        });
  }
}
