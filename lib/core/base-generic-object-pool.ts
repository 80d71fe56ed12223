import { isDeepStrictEqual } from 'node:util';
import { AbandonedConfig } from './config/abandoned.config.js';
import { waitLimit } from './config/base-object-pool.config.js';
import { findUselessSettings } from './config/find-useless-settings.js';
import type { GenericKeyedObjectPoolConfig } from './config/generic-keyed-object-pool.config.js';
import type { GenericObjectPoolConfig } from './config/generic-object-pool.config.js';
import { mergeChanges } from './config/merge-changes.js';
import type { ConfigSources } from './config/merge-config.js';
import { readOption, throwingFaults } from './config/read-settings.js';
import { resolveAbandonedConfig } from './config/resolve-abandoned-config.js';
import type { EngineConfig } from './config/resolved-config.interface.js';
import { describeFault } from './config/setting.decorator.js';
import { suggestOption } from './config/suggest-option.js';
import {
  callback,
  type Count,
  integer,
  isUnset,
  matching,
  orInfinity,
  record,
} from './config/value-types.js';
import { checkFactory, completeFactory } from './factory/complete-factory.js';
import { Engine } from './engine/engine.js';
import { PoolConfigError } from './errors/pool-config.error.js';
import type { BorrowOptions } from './interfaces/lease.interface.js';
import type { PoolBudget } from './interfaces/pool-budget.interface.js';
import type { PoolEvents, PoolListener } from './interfaces/pool-events.interface.js';
import type {
  CloseOptions,
  ConfigChanges,
  PoolContext,
} from './interfaces/pool-options.interface.js';
import type { InternalLease, PoolInternals } from './interfaces/pool-internals.interface.js';
import type { LeaseHolder } from './interfaces/pool-stats.interface.js';
import type { KeyedPooledObjectFactory } from './interfaces/pooled-object-factory.interface.js';
import { describeValue, quote } from './utils/text.js';

export const DEFAULT_POOL_NAME = 'default';
export const DEFAULT_CLOSE_TIMEOUT_MILLIS = 10_000;

export type AnyPool = BaseGenericObjectPool<object, unknown>;

type ResolveConfig = (sources: ConfigSources, faults: string[]) => EngineConfig;

const poolBudget = matching(
  'a budget, such as redisBudget() returns',
  (value) => typeof (value as Partial<PoolBudget>).join === 'function' && !Array.isArray(value),
);

/** What plain and keyed pools have in common. */
export abstract class BaseGenericObjectPool<T extends object, Config> {
  /** @internal */
  protected readonly engine: Engine<T>;
  private readonly resolveConfig: (own: unknown, faults: string[]) => EngineConfig;
  private readonly inheritedAbandoned: AbandonedConfig;
  private readonly warnings = new Set<string>();
  private ownConfig: unknown;

  /** @internal */
  protected constructor(
    resolveConfig: ResolveConfig,
    factory: Omit<KeyedPooledObjectFactory<T>, 'defaults'>,
    config: unknown,
    abandoned: unknown,
    { name = DEFAULT_POOL_NAME, defaults, budget, ...unknown }: PoolContext<unknown> = {},
  ) {
    const inherited = mergeChanges(undefined, defaults?.config);
    this.resolveConfig = (own, faults) => resolveConfig({ factory, inherited, own }, faults);
    const [resolved, resolvedAbandoned] = throwingFaults(name, (faults) => {
      checkFactory(factory, faults);
      if (budget && !poolBudget.parse(budget))
        faults.push(describeFault('budget', budget, poolBudget));
      return [
        this.resolveConfig(config, faults),
        resolveAbandonedConfig(defaults?.abandoned, abandoned, faults),
      ] as const;
    });
    this.ownConfig = mergeChanges(undefined, config);
    this.inheritedAbandoned = new AbandonedConfig(defaults?.abandoned);
    this.engine = new Engine(
      name,
      completeFactory(factory, name),
      resolved,
      resolvedAbandoned,
      budget,
    );
    // Logging or serialising a pool must not print its factory, which holds credentials.
    Object.defineProperty(this, 'engine', { enumerable: false });
    factory.initPool?.(this);
    this.warnOfUselessSettings({ config, abandoned });
    for (const typed of Object.keys(unknown)) {
      const advice = suggestOption(typed, ['name', 'defaults', 'budget']);
      this.engine.warn('SETTING_IGNORED', `${quote(typed)} is not an option. ${advice}`);
    }
  }

  /** @internal */
  get internals(): PoolInternals<T> {
    return this.engine;
  }

  get name(): string {
    return this.engine.name;
  }

  /** A frozen copy of the settings in force, with durations in milliseconds. */
  get config(): Config {
    const { slots, maintenance } = this.engine;
    return Object.freeze({
      ...slots.config,
      timeBetweenEvictionRunsMillis: maintenance.periodMillis,
    }) as Config;
  }

  get paused(): boolean {
    return this.engine.isPaused;
  }

  /**
   * Merges `changes` over the pool's own settings. It checks them as at start-up, and on a fault throws
   * `POOL_CONFIG_INVALID` and changes nothing. Growing serves waiters at once. Shrinking fails
   * nobody: idle objects go now, and lent ones as they return.
   */
  reconfigure(
    changes: ConfigChanges<GenericObjectPoolConfig & GenericKeyedObjectPoolConfig>,
  ): void {
    const { engine } = this;
    if (engine.isClosed) throw engine.errors.closed();
    const before = this.config as EngineConfig;
    // `initialSize` applies only at start-up, so it must not stand in the way of a smaller cap.
    const settled =
      'initialSize' in before ? mergeChanges(this.ownConfig, { initialSize: 0 }) : this.ownConfig;
    if (!record.parse(changes))
      throw new PoolConfigError(this.name, [
        describeFault("reconfigure()'s argument", changes, record),
      ]);
    const own = mergeChanges(settled, changes);
    const resolved = throwingFaults(this.name, (faults) => this.resolveConfig(own, faults));
    this.ownConfig = own;
    const keepsInitialSize = changes.initialSize !== null && isUnset(changes.initialSize);
    if ('initialSize' in before && 'initialSize' in resolved && keepsInitialSize) {
      const limits = [before.initialSize, resolved.maxTotal, resolved.maxIdle].map(orInfinity);
      Object.assign(resolved, { initialSize: Math.min(...limits) });
    }
    engine.configure(resolved);
    this.warnOfUselessSettings({ config: this.ownConfig });
    const changed = Object.entries(this.config as object)
      .filter(([name, value]) => !isDeepStrictEqual(value, before[name as keyof EngineConfig]))
      .map(([name]) => name);
    if (changed.length > 0) engine.events.emit('reconfigure', { changed });
  }

  /** Stops lending and making objects. Borrowers queue under their usual limits, and holders carry on. */
  pause(): void {
    this.engine.setPaused(true);
  }

  resume(): void {
    this.engine.setPaused(false);
  }

  /** Replaces the pool's own abandoned settings with a copy of `config`. `null` turns them off. */
  setAbandonedConfig(config: AbandonedConfig | null): void {
    this.engine.setAbandonedConfig(
      throwingFaults(this.name, (faults) =>
        resolveAbandonedConfig(this.inheritedAbandoned, config, faults),
      ),
    );
    this.warnOfUselessSettings({ abandoned: config });
  }

  /** The open leases, longest held first. */
  holders(): LeaseHolder[] {
    const now = performance.now();
    return this.engine.leases().map((lease) => lease.describe(now));
  }

  /**
   * Ends the lease with this `id` from `holders()`: aborts its signal and destroys its object.
   * Resolves to `false` if that lease has already ended.
   */
  async revoke(id: Count): Promise<boolean> {
    const parsed = integer.parse(id);
    if (parsed === undefined)
      throw new PoolConfigError(this.name, [describeFault('id', id, integer)]);
    return this.engine.revoke(parsed);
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
    await this.engine.close(orInfinity(millis ?? DEFAULT_CLOSE_TIMEOUT_MILLIS));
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
  protected lend(key: unknown, options: BorrowOptions | undefined): Promise<InternalLease<T>> {
    try {
      const { factory, extension } = this.engine;
      if (factory.session || extension) return this.lendPrepared(key, options);
      const lease = this.engine.borrow(this.checkKey(key), options);
      return lease instanceof Promise ? lease : Promise.resolve(lease);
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
    } catch (error) {
      lease.reportError(error);
      throw error;
    } finally {
      await lease.release();
    }
  }

  /** Each warning is given once, however often the pool is changed. */
  private warnOfUselessSettings(own: { config?: unknown; abandoned?: unknown }): void {
    const { engine, warnings } = this;
    const inForce = { config: this.config as EngineConfig, abandoned: engine.abandoned };
    for (const text of findUselessSettings(inForce, own)) {
      if (!warnings.has(text)) engine.warn('SETTING_IGNORED', `${text}.`);
      warnings.add(text);
    }
  }

  private async lendPrepared(key: unknown, options: BorrowOptions | undefined) {
    const session = this.engine.factory.session?.wanted();
    const checked = this.checkKey(key);
    const lease = await this.engine.borrow(checked, options);
    const preparing = this.engine.prepare(lease, session);
    if (preparing) await preparing;
    this.engine.extension?.onPlainLease(lease, checked);
    return lease;
  }

  /** @internal */
  abstract checkKey(key: unknown): string | undefined;
}
