import { AsyncLocalStorage } from 'node:async_hooks';
import type { AnyPool } from '../core/base-generic-object-pool.js';
import type { Cancellation } from './cancellation.js';
import type { Holding } from './holding.js';
import type { RunningRequest } from './running-request.interface.js';
import type { Transaction } from '../sql/transaction.js';
import type { Party, Turn } from '../sql/branch-queue.js';

/** What nested calls and drop-in pools need to know of the call that they run in. */
export interface RunningCall {
  /** Names the holder, as in `OrdersService.find (GET /orders/:id)`. */
  readonly holder: string;
  readonly priority: number | undefined;
  readonly group: string | undefined;
  readonly maxWaitMillis: number | undefined;
  readonly hasEnded: boolean;
  /** Whether it ended because its work threw. */
  readonly hasFailed: boolean;
  /** Has the call reject with `error`, even if its method resolves. */
  mustFail(error: Error): void;
}

/** What the running code inherits from the calls around it. */
export interface Scope {
  /** Outermost first. Some may have ended, as a scope lives on in the work that it started. */
  readonly holdings: readonly Holding[];
  /** Outermost first. Some may have ended. */
  readonly transactions?: readonly Transaction[] | undefined;
  readonly turns?: readonly Turn[] | undefined;
  readonly call?: RunningCall | undefined;
  readonly request?: RunningRequest | undefined;
  readonly cancellation?: Cancellation | undefined;
}

export const NO_SCOPE: Scope = { holdings: [] };

/** The package's only store. Before Node 24, each one in use slows down every promise. */
export const scopes = new AsyncLocalStorage<Scope>();

export function currentScope(): Scope {
  return scopes.getStore() ?? NO_SCOPE;
}

export function innermostHolding(scope: Scope, pool: AnyPool): Holding | undefined {
  return scope.holdings.findLast((holding) => holding.pool === pool);
}

/** The innermost transaction that the calls around `scope` began on this pool and key. */
export function inheritedTransaction(scope: Scope, pool: AnyPool, key: string | undefined) {
  return scope.transactions?.findLast(({ place }) => place?.pool === pool && place.key === key)
    ?.current;
}

/** The name of the running call, or failing that of its request. */
export function holderIn(scope: Scope): string | undefined {
  return scope.call?.holder ?? scope.request?.route;
}

export function partyIn(scope: Scope): Party {
  return { holder: holderIn(scope), maxWaitMillis: scope.call?.maxWaitMillis };
}
