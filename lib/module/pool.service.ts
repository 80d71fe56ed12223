import { Inject, Injectable } from '@nestjs/common';
import { DEFAULT_POOL_NAME } from '../core/base-generic-object-pool.js';
import {
  type BaseGenericObjectPool,
  type GenericObjectPool,
  PoolConfigError,
} from '../core/index.js';
import type { Holding } from '../scope/call/holding.js';
import { readPoolUse } from '../scope/call/pool-use.js';
import { APP_POOLS, type AppPools } from '../scope/pool-locator.js';
import { Invocation } from '../scope/results/invocation.js';
import { currentScope, innermostHolding, locatorIn, noScopeError } from '../scope/scope.js';
import type { UsePooledOptions } from '../scope/use-pooled-options.interface.js';
import type { PoolRegistry } from './pool.registry.js';

export interface RunOptions extends UsePooledOptions {
  /** Names the block in errors and leak reports. */
  holder?: string;
}

/** The app's pools, and what `@UsePooled()` does, for a block narrower than a method. */
@Injectable()
export class PoolService {
  private readonly registry: PoolRegistry;

  constructor(@Inject(APP_POOLS) pools: unknown) {
    this.registry = (pools as AppPools<PoolRegistry>).locator;
  }

  /** Gives `work` a handle. It joins, holds and returns the lease as a `@UsePooled()` method does. */
  // oxlint-disable-next-line typescript/no-explicit-any -- a name cannot tell the object's type
  async run<T extends object = any, Result = unknown>(
    name: string,
    work: (handle: T) => Result | PromiseLike<Result>,
    { holder: label = 'PoolService.run', ...options }: RunOptions = {},
  ): Promise<Result> {
    const { registry } = this;
    const use = readPoolUse(name, options);
    if (use.key && !registry.get(name).internals.isKeyed) {
      throw new PoolConfigError(name, ['run() gives a key, but the pool is not keyed']);
    }
    const scope = currentScope();
    const plan = { label, uses: [use] };
    const invoke = ([holding]: readonly Holding[]) => work(holding!.handle as T);
    const invocation = new Invocation(plan, locatorIn(scope, registry), scope, false, [], invoke);
    return (await invocation.asPromise()) as Result;
  }

  /** The pool itself, as the type of pool that you name. Throws `POOL_NOT_FOUND` if there is none. */
  get<Pool extends BaseGenericObjectPool<object, unknown> = GenericObjectPool<object>>(
    name: string = DEFAULT_POOL_NAME,
  ): Pool {
    return this.registry.get(name) as Pool;
  }

  names(): string[] {
    return this.registry.names();
  }

  /** Aborts if the running call's lease is revoked, or if nobody awaits its request any more. */
  signal(name: string = DEFAULT_POOL_NAME): AbortSignal {
    const scope = currentScope();
    const holding = innermostHolding(scope, locatorIn(scope, this.registry).get(name));
    if (!holding) throw noScopeError(name, 'PoolService.signal() was called');
    return holding.signal;
  }
}
