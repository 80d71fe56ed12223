import { AsyncLocalStorage } from 'node:async_hooks';
import type { AnyPool } from '../core/base-generic-object-pool.js';
import type { Caller } from './caller.js';
import type { Cancellation } from './cancellation.js';
import type { HeldLock } from './lock.js';
import { ReadHistory } from './read-history.js';
import type { RunningRequest } from './running-request.interface.js';
import type { SharedLease } from './shared-lease.js';

/** What nested calls and drop-in pools need to know of the call that they run in. */
export interface RunningCall extends Caller {
  /** Names the holder, as in `OrdersService.find (GET /orders/:id)`. */
  readonly holder: string;
  readonly priority: number | undefined;
  readonly group: string | undefined;
  readonly hasEnded: boolean;
  /** Whether it ended because its work threw. */
  readonly hasFailed: boolean;
  /** Has the call reject with `error`, even if its method resolves. */
  mustFail(error: Error): void;
  /** Has `check` called as its method returns, in time for `mustFail()`. */
  beforeReturn(check: () => void): void;
  /** Throws the error of `mustFail()`. */
  assertNotFailed(): void;
}

/** What the running code inherits from the calls around it. The layers above add to it. */
export interface AsyncContext {
  /** Outermost first. Some may have ended, as a context lives on in the work that it started. */
  readonly leases: readonly SharedLease[];
  /** The innermost lock that its callers have taken. */
  readonly lock?: HeldLock | undefined;
  readonly call?: RunningCall | undefined;
  readonly request?: RunningRequest | undefined;
  /** The names of the pools whose replicas may serve the running code. */
  readonly replicaReads?: readonly string[] | undefined;
  readonly readHistory?: ReadHistory | undefined;
  readonly cancellation?: Cancellation | undefined;
}

/** It has the fields that copies of it set, since adding one to a copy is slow. */
export const NO_CONTEXT: AsyncContext = {
  leases: [],
  replicaReads: undefined,
  readHistory: undefined,
};

/** The package's only store. Before Node 24, each one in use slows down every promise. */
export const contextStorage = new AsyncLocalStorage<AsyncContext>();

export function currentContext(): AsyncContext {
  return contextStorage.getStore() ?? NO_CONTEXT;
}

const originals = new WeakMap<AsyncContext, AsyncContext>();

/** A context with some fields changed, which still owns whatever `context` does. */
export function variantOf<Context extends AsyncContext>(
  context: Context,
  changes: Partial<Context>,
): Context {
  const variant = { ...context, ...changes };
  originals.set(variant, originalOf(context));
  return variant;
}

export function originalOf(context: AsyncContext): AsyncContext {
  return originals.get(context) ?? context;
}

/** Calls `fn` so that nothing which cancels the running call reaches it. */
export function uncancellable<Result>(fn: () => Result): Result {
  const context = currentContext();
  if (!context.cancellation) return fn();
  return contextStorage.run(variantOf(context, { cancellation: undefined }), fn);
}

export function innermostLease(context: AsyncContext, pool: AnyPool): SharedLease | undefined {
  return context.leases.findLast((lease) => lease.pool === pool);
}

/** The name of the running call, or failing that of its request. */
export function holderIn(context: AsyncContext): string | undefined {
  return context.call?.holder ?? context.request?.route;
}

export function callerIn(context: AsyncContext): Caller {
  return context.call ?? { holder: context.request?.route };
}

/** `outer`, with the replicas of these pools allowed too. */
export function onReplicas<Context extends AsyncContext>(
  outer: Context,
  names: readonly string[],
): Context {
  const { replicaReads: earlier, readHistory = new ReadHistory() } = outer;
  const replicaReads = earlier ? [...new Set([...earlier, ...names])] : names;
  // Only a context with a lease can own anything, and recording a variant is a cost of every read.
  if (outer.leases.length === 0) return { ...outer, replicaReads, readHistory };
  return variantOf(outer, { replicaReads, readHistory } as Partial<Context>);
}
