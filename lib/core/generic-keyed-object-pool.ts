import { BaseGenericObjectPool } from './base-generic-object-pool.js';
import type { AbandonedConfig } from './config/abandoned.config.js';
import type { GenericKeyedObjectPoolConfig } from './config/generic-keyed-object-pool.config.js';
import { resolveKeyedPoolConfig } from './config/resolve-config.js';
import type { ResolvedKeyedPoolConfig } from './config/resolved-config.interface.js';
import { isOn } from './config/value-types.js';
import { PoolError } from './errors/pool.error.js';
import type { BorrowOptions, Lease } from './interfaces/lease.interface.js';
import type { ClearOptions, PoolContext } from './interfaces/pool-options.interface.js';
import type { PoolStats } from './interfaces/pool-stats.interface.js';
import type { KeyedPooledObjectFactory } from './interfaces/pooled-object-factory.interface.js';
import { describePool, describeValue } from './utils/text.js';

/** A pool with separate objects for each key, such as a tenant or an origin, under one total cap. */
export class GenericKeyedObjectPool<T extends object> extends BaseGenericObjectPool<
  T,
  ResolvedKeyedPoolConfig
> {
  /** Throws one `PoolConfigError` that lists every fault in the settings. */
  constructor(
    factory: KeyedPooledObjectFactory<T>,
    config?: GenericKeyedObjectPoolConfig,
    abandoned?: AbandonedConfig | null,
    context?: PoolContext<GenericKeyedObjectPoolConfig>,
  ) {
    super(resolveKeyedPoolConfig, factory, config, abandoned, context);
  }

  /** Borrows an object of `key`. The caller must end the lease, which `use()` does by itself. */
  borrow(key: string, options?: BorrowOptions): Promise<Lease<T>> {
    return this.lend(key, options);
  }

  /** Borrows an object of `key` for as long as `work` takes. */
  use<Result>(
    key: string,
    work: (object: T) => Result | PromiseLike<Result>,
    options?: BorrowOptions,
  ): Promise<Result> {
    return this.lendTo(key, work, options);
  }

  /** Makes one idle object, unless that would pass a cap or `maxIdlePerKey`. */
  async addObject(key: string): Promise<void> {
    await this.engine.maintenance.topUp.addObject(this.checkKey(key));
  }

  /** Makes the minimum of idle objects for `key`, or for every key in use or named in `perKey`. */
  async preparePool(key?: string): Promise<void> {
    const keys = key === undefined ? this.keys() : [this.checkKey(key)];
    await this.engine.maintenance.topUp.prepare(keys);
  }

  /** Destroys the idle objects of one key, or of all. */
  clear(options?: ClearOptions): Promise<void>;
  clear(key: string | undefined, options?: ClearOptions): Promise<void>;
  async clear(key?: string | ClearOptions, options?: ClearOptions): Promise<void> {
    if (key && typeof key === 'object') return this.clear(undefined, key);
    await this.engine.lifecycle.clear(
      key === undefined ? key : this.checkKey(key),
      isOn(options?.lent),
    );
  }

  /** The whole pool's figures, or one key's. A key's start again from zero once it is forgotten. */
  stats(key?: string): PoolStats {
    return this.engine.stats(key);
  }

  /** The keys that have objects, waiters or a `perKey` minimum. The pool forgets all others. */
  keys(): string[] {
    return [...this.engine.slots.partitions.keys()] as string[];
  }

  /** @internal */
  checkKey(key: unknown): string {
    if (typeof key === 'string' && key !== '') return key;
    throw new PoolError(
      'POOL_KEY_REQUIRED',
      this.name,
      `${describePool(this.name)} is keyed and needs a non-empty string as the key, but got ${describeValue(key)}.`,
    );
  }
}
