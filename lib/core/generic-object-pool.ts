import { BaseGenericObjectPool } from './base-generic-object-pool.js';
import type { AbandonedConfig } from './config/abandoned.config.js';
import type { GenericObjectPoolConfig } from './config/generic-object-pool.config.js';
import { resolvePoolConfig } from './config/resolve-config.js';
import type { ResolvedPoolConfig } from './config/resolved-config.interface.js';
import { isOn } from './config/value-types.js';
import type { BorrowOptions, Lease } from './interfaces/lease.interface.js';
import type { ClearOptions, PoolContext } from './interfaces/pool-options.interface.js';
import type { PoolStats } from './interfaces/pool-stats.interface.js';
import type { PooledObjectFactory } from './interfaces/pooled-object-factory.interface.js';

/** A pool of interchangeable objects. */
export class GenericObjectPool<T extends object> extends BaseGenericObjectPool<
  T,
  ResolvedPoolConfig
> {
  /** Throws one `PoolConfigError` that lists every fault in the settings. */
  constructor(
    factory: PooledObjectFactory<T>,
    config?: GenericObjectPoolConfig,
    abandoned?: AbandonedConfig | null,
    context?: PoolContext<GenericObjectPoolConfig>,
  ) {
    super(resolvePoolConfig, factory, config, abandoned, context);
  }

  /** Borrows an object. The caller must end the lease, which `use()` does by itself. */
  borrow(options?: BorrowOptions): Promise<Lease<T>> {
    return this.lend(undefined, options);
  }

  /** Borrows an object for as long as `work` takes. */
  use<Result>(
    work: (object: T) => Result | PromiseLike<Result>,
    options?: BorrowOptions,
  ): Promise<Result> {
    return this.lendTo(undefined, work, options);
  }

  /** Makes one idle object, unless the pool is at `maxTotal` or `maxIdle`. */
  addObject(): Promise<void> {
    return this.engine.maintenance.topUp.addObject(undefined);
  }

  /** Makes objects until there are `initialSize`, and `minIdle` are idle. */
  preparePool(): Promise<void> {
    return this.engine.maintenance.topUp.prepare([undefined]);
  }

  /** Destroys the idle objects. */
  clear(options?: ClearOptions): Promise<void> {
    return this.engine.lifecycle.clear(undefined, isOn(options?.lent));
  }

  stats(): PoolStats {
    return this.engine.stats();
  }

  /** @internal */
  checkKey(): undefined {
    return undefined;
  }
}
