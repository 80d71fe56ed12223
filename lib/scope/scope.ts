import { AsyncLocalStorage } from 'node:async_hooks';
import { PoolError } from '../core/index.js';
import { describePool } from '../core/utils/text.js';
import type { Holding } from './call/holding.js';
import type { PooledCall } from './call/pooled-call.js';
import type { AnyPool, PoolLocator } from './pool-locator.js';
import type { RequestScope } from './request/request-scope.js';

/** What the running code inherits from the calls around it. */
export interface Scope {
  /** Outermost first. Some may have ended, as a scope lives on in the work that it started. */
  readonly holdings: readonly Holding[];
  readonly request: RequestScope | undefined;
  /** The outermost call, which closes the results that its callees return and nobody reads. */
  readonly root?: PooledCall | undefined;
  /** Serves the methods of objects that Nest did not make. */
  readonly locator: PoolLocator | undefined;
}

export const NO_SCOPE: Scope = { holdings: [], request: undefined, locator: undefined };

export const scopes = new AsyncLocalStorage<Scope>();

export function currentScope(): Scope {
  return scopes.getStore() ?? NO_SCOPE;
}

/** The pools that the running code must use, given those that Nest has injected into its object. */
export function locatorIn<Own extends PoolLocator | undefined>(scope: Scope, own: Own) {
  return scope.locator?.overrides ? scope.locator : own;
}

export function innermostHolding(scope: Scope, pool: AnyPool): Holding | undefined {
  return scope.holdings.findLast((holding) => holding.pool === pool);
}

export function noScopeError(name: string, use: string): PoolError {
  return new PoolError(
    'NO_POOL_SCOPE',
    name,
    `${describePool(name)}: ${use} outside any call that holds a lease. ` +
      'Put @UsePooled() on this method or on a caller, or use PoolService.run().',
  );
}
