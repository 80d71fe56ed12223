import { AbandonedConfig } from './config/abandoned.config.js';
import { waitLimit } from './config/base-object-pool.config.js';
import type { ConfigSources } from './config/merge-config.js';
import { readOption, throwingFaults } from './config/read-settings.js';
import { resolveAbandonedConfig } from './config/resolve-abandoned-config.js';
import { describeFault } from './config/setting.decorator.js';
import { callback, orInfinity } from './config/value-types.js';
import { checkFactory, completeFactory } from './factory/complete-factory.js';
import { type EngineConfig, PoolEngine } from './engine/pool-engine.js';
import { PoolConfigError } from './errors/pool-config.error.js';
import type { BorrowOptions, Lease } from './interfaces/lease.interface.js';
import type { PoolEvents, PoolListener } from './interfaces/pool-events.interface.js';
import type { CloseOptions, PoolContext } from './interfaces/pool-options.interface.js';
import type { PoolInternals } from './interfaces/pool-internals.interface.js';
import type { LeaseHolder } from './interfaces/pool-stats.interface.js';
import type { KeyedPooledObjectFactory } from './interfaces/pooled-object-factory.interface.js';
import { describeValue } from './utils/text.js';

export const DEFAULT_POOL_NAME = 'default';
export const DEFAULT_CLOSE_TIMEOUT_MILLIS = 10_000;

/** What plain and keyed pools have in common. */
export abstract class BaseGenericObjectPool<T extends object, Config> {
  /** @internal */
  readonly engine: PoolEngine<T>;
  /** @internal */
  get internals(): PoolInternals<T> {
    return this.engine;
  }
  private readonly inheritedAbandoned: AbandonedConfig;

  /** @internal */
  protected constructor(
    resolveConfig: (sources: ConfigSources, faults: string[]) => EngineConfig,
    factory: Omit<KeyedPooledObjectFactory<T>, 'defaults'>,
    config: unknown,
    abandoned: unknown,
    { name = DEFAULT_POOL_NAME, defaults }: PoolContext<unknown> = {},
  ) {
    const [resolved, resolvedAbandoned] = throwingFaults(name, (faults) => {
      checkFactory(factory, faults);
      return [
        resolveConfig({ factory, inherited: defaults?.config, own: config }, faults),
        resolveAbandonedConfig(defaults?.abandoned, abandoned, faults),
      ] as const;
    });
    this.inheritedAbandoned = new AbandonedConfig(defaults?.abandoned);
    this.engine = new PoolEngine(name, completeFactory(factory), resolved, resolvedAbandoned);
    // Logging or serialising a pool must not print its factory, which holds credentials.
    Object.defineProperty(this, 'engine', { enumerable: false });
  }

  get name(): string {
    return this.engine.name;
  }

  /** A frozen copy of the settings in force, with durations in milliseconds. */
  get config(): Config {
    const { config, maintenance } = this.engine;
    return Object.freeze({
      ...config,
      timeBetweenEvictionRunsMillis: maintenance.periodMillis,
    }) as Config;
  }

  /** Replaces the pool's own abandoned settings with a copy of `config`. `null` turns them off. */
  setAbandonedConfig(config: AbandonedConfig | null): void {
    this.engine.leaks.configure(
      throwingFaults(this.name, (faults) =>
        resolveAbandonedConfig(this.inheritedAbandoned, config, faults),
      ),
    );
    this.engine.maintenance.start();
  }

  /** The open leases, longest held first. */
  holders(): LeaseHolder[] {
    return this.engine.holders.all();
  }

  /** Runs the evictor and the maintenance search for leaks once. It does not top up. */
  evict(): Promise<void> {
    return this.engine.evict();
  }

  /**
   * Rejects waiting and later borrows with `POOL_CLOSED`, waits for lent objects to come back, and
   * revokes those that do not. Resolves when every object is destroyed.
   */
  async close({ timeoutMillis }: CloseOptions = {}): Promise<void> {
    const millis = readOption(this.name, 'timeoutMillis', timeoutMillis, waitLimit);
    await this.engine.closer.close(orInfinity(millis ?? DEFAULT_CLOSE_TIMEOUT_MILLIS));
  }

  on<Event extends keyof PoolEvents>(event: Event, listener: PoolListener<Event>): this {
    const { events } = this.engine;
    if (!Object.hasOwn(events.listeners, event)) {
      const names = Object.keys(events.listeners).join(', ');
      throw new PoolConfigError(this.name, [
        `${describeValue(event)} is not an event. The events are ${names}`,
      ]);
    }
    if (!callback.parse(listener)) {
      throw new PoolConfigError(this.name, [describeFault('The listener', listener, callback)]);
    }
    events.on(event, listener);
    return this;
  }

  off<Event extends keyof PoolEvents>(event: Event, listener: PoolListener<Event>): this {
    this.engine.events.off(event, listener);
    return this;
  }

  /** @internal */
  protected lend(key: unknown, options: BorrowOptions | undefined): Promise<Lease<T>> {
    try {
      return Promise.resolve(this.engine.lender.borrow(this.checkKey(key), options));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** @internal */
  protected async lendTo<Result>(
    key: unknown,
    work: (object: T) => Result | PromiseLike<Result>,
    options: BorrowOptions | undefined,
  ): Promise<Result> {
    const lease = await this.lend(key, options);
    try {
      return await work(lease.value);
    } finally {
      await lease.release();
    }
  }

  /** @internal */
  abstract checkKey(key: unknown): string | undefined;
}
