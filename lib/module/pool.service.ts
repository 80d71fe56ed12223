import { Inject, Injectable } from '@nestjs/common';
import { holderIn, innermostLease, onReplicas } from '../context/async-context.js';
import { signalOf } from '../context/cancellation-signal.js';
import { DEFAULT_POOL_NAME } from '../core/base-generic-object-pool.js';
import {
  type BaseGenericObjectPool,
  type GenericObjectPool,
  PoolConfigError,
} from '../core/index.js';
import { describeValue } from '../core/utils/text.js';
import { BLOCK_TRIGGERS, readTriggers, withTimeLimits } from '../nest/call/cancel-triggers.js';
import { type CallPlan, readPoolUse, readTransactionUse } from '../nest/call/pool-use.js';
import { PooledCall } from '../nest/call/pooled-call.js';
import { APP_POOLS, type AppPools } from '../nest/pool-locator.js';
import type { PooledObjectOf, PoolName, PoolTypes } from '../nest/pool-types.interface.js';
import { contextStorage, currentContext, locatorIn, noScopeError } from '../nest/call-context.js';
import type {
  CancellableOptions,
  TransactionOptions,
  UsePooledOptions,
} from '../nest/use-pooled-options.interface.js';
import { DataSource } from '../sql/data-source.js';
import type { PoolRegistry } from './pool.registry.js';

export interface RunOptions extends UsePooledOptions {
  /** Names the block in errors and leak reports. */
  holder?: string;
}

export interface RunTransactionOptions extends TransactionOptions {
  /** Names the block in errors and leak reports. */
  holder?: string;
}

export interface RunCancellableOptions extends CancellableOptions {
  /** Cancels the block when it aborts. */
  signal?: AbortSignal | undefined;
}

/* oxlint-disable typescript/no-explicit-any -- TypeScript infers no type argument once one is given */

/** The app's pools, and what `@UsePooled()` and `@Transactional()` do, for a block of code. */
@Injectable()
export class PoolService {
  private readonly registry: PoolRegistry;

  constructor(@Inject(APP_POOLS) pools: unknown) {
    this.registry = (pools as AppPools<PoolRegistry>).locator;
  }

  /** Gives `work` a handle. It joins, holds and returns the lease as a `@UsePooled()` method does. */
  run<Name extends PoolName, Result>(
    name: Name,
    work: (handle: PooledObjectOf<Name>) => Result | PromiseLike<Result>,
    options?: RunOptions,
  ): Promise<Result>;
  /** For a caller that names the object's type. The result is `any` unless it names that too. */
  run<T extends object = never, Result = any>(
    name: [T] extends [never] ? never : PoolName,
    work: (handle: NoInference<T>) => Result | PromiseLike<Result>,
    options?: RunOptions,
  ): Promise<Result>;
  run(name: string, work: (handle: any) => unknown, options?: RunOptions): Promise<unknown> {
    return this.call('run', name, work, options);
  }

  /** Runs `work` in a transaction, as a `@Transactional()` method does, and gives it a handle. */
  transaction<Name extends PoolName, Result>(
    name: Name,
    work: (handle: PooledObjectOf<Name>) => Result | PromiseLike<Result>,
    options?: RunTransactionOptions,
  ): Promise<Result>;
  /** For a caller that names the object's type. The result is `any` unless it names that too. */
  transaction<T extends object = never, Result = any>(
    name: [T] extends [never] ? never : PoolName,
    work: (handle: NoInference<T>) => Result | PromiseLike<Result>,
    options?: RunTransactionOptions,
  ): Promise<Result>;
  transaction(
    name: string,
    work: (handle: any) => unknown,
    options?: RunTransactionOptions,
  ): Promise<unknown> {
    return this.call('transaction', name, work, options);
  }

  /** Runs `work` as a `@UseReplica()` method: what it sends to the pool goes to one of its replicas. */
  onReplica<Result>(name: PoolName, work: () => Result | PromiseLike<Result>): Promise<Result> {
    // Resolved inside the context, since an ORM's lazy query starts when it is adopted.
    const start = () => Promise.resolve(work());
    try {
      const context = currentContext();
      locatorIn(context, this.registry).get(name);
      return contextStorage.run(onReplicas(context, [name]), start);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /**
   * Runs `work` as a `@Cancellable()` method is run. It settles as `work` does, which hears of a
   * cancellation from its statements and from `signal()`.
   */
  async cancellable<Result>(
    work: () => Result | PromiseLike<Result>,
    options?: RunCancellableOptions,
  ): Promise<Result> {
    if (typeof work !== 'function') {
      const fault = `cancellable() needs a function, not ${describeValue(work)}`;
      throw new PoolConfigError(undefined, [fault]);
    }
    const triggers = readTriggers(BLOCK_TRIGGERS, options);
    const plan = { label: 'PoolService.cancellable', uses: [], triggers };
    return this.start(plan, () => work()) as Promise<Result>;
  }

  /**
   * Calls `fn` after the running transaction's outermost commit, outside it, and never if it rolls
   * back. With no transaction, calls it at once. Only shutdown waits for `fn`. Its errors are logged.
   */
  afterCommit(name: PoolName, fn: () => unknown): void {
    if (typeof fn !== 'function')
      throw new PoolConfigError(name, [`afterCommit() needs a function, not ${describeValue(fn)}`]);
    const context = currentContext();
    const pool = locatorIn(context, this.registry).get(name);
    const hook = () => this.registry.afterCommitHooks.run(name, holderIn(context), fn);
    const source = DataSource.find(pool);
    if (source) source.transactions.afterCommit(context, pool, hook);
    else hook();
  }

  /** The pool itself, with the object that `PoolTypes` gives it. */
  // With two type parameters, a call that names one never chooses this form.
  get<Name extends keyof PoolTypes, T extends PooledObjectOf<Name>>(
    name: Name,
  ): GenericObjectPool<T>;
  /** The pool itself, as the type of pool that you name. Throws `POOL_NOT_FOUND` if there is none. */
  get<Pool extends BaseGenericObjectPool<object, unknown> = GenericObjectPool<object>>(
    name?: PoolName,
  ): Pool;
  get(name: string = DEFAULT_POOL_NAME): unknown {
    return this.registry.get(name);
  }

  names(): PoolName[] {
    return this.registry.names();
  }

  /**
   * Aborts if the running call is cancelled, its lease is revoked, or nobody awaits its request any
   * more. A cancellable call need hold no lease.
   */
  signal(name: PoolName = DEFAULT_POOL_NAME): AbortSignal {
    const context = currentContext();
    const cancellation = context.cancellation?.current;
    if (cancellation && name === DEFAULT_POOL_NAME && !this.registry.has(name))
      return signalOf(cancellation, undefined, undefined);
    const pool = locatorIn(context, this.registry).get(name);
    const shared = innermostLease(context, pool);
    if (cancellation) return signalOf(cancellation, pool, shared?.signal);
    if (!shared) throw noScopeError(name, 'PoolService.signal() was called');
    return shared.signal;
  }

  private call(
    method: 'run' | 'transaction',
    name: string,
    work: (handle: object) => unknown,
    options: RunOptions | undefined,
  ): Promise<unknown> {
    try {
      const plan = this.planFor(method, name, options);
      return this.start(plan, (call) => work(call.handleOf(0)!));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  private start(plan: CallPlan, invoke: (call: PooledCall) => unknown): Promise<unknown> {
    const context = currentContext();
    const locator = locatorIn(context, this.registry);
    const work = { plan, locator, context, isHandler: false, args: [], invoke };
    return Promise.resolve(PooledCall.start(work).outcome);
  }

  private planFor(method: 'run' | 'transaction', name: string, options?: RunOptions): CallPlan {
    if (options === undefined && typeof name === 'string') {
      return method === 'run'
        ? { label: 'PoolService.run', uses: [{ name }] }
        : { label: 'PoolService.transaction', uses: [{ name, transaction: {} }] };
    }
    const { holder: label = `PoolService.${method}`, ...rest } = options ?? {};
    const use = method === 'run' ? readPoolUse(name, rest) : readTransactionUse(name, rest);
    if (use.key && !this.registry.get(name).internals.isKeyed) {
      throw new PoolConfigError(name, [`${method}() gives a key, but the pool is not keyed`]);
    }
    return { label, uses: [use], triggers: withTimeLimits(undefined, [use]) };
  }
}

/** `NoInfer`, for compilers older than TypeScript 5.4. */
type NoInference<T> = [T][T extends unknown ? 0 : never];
