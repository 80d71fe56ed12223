import type { AsyncLocalStorage } from 'node:async_hooks';
import * as context from '../context/scope.js';
import { PoolError } from '../core/index.js';
import { describePool } from '../core/utils/text.js';
import type { PooledCall } from './call/pooled-call.js';
import type { PoolLocator } from './pool-locator.js';
import type { RequestScope } from './request/request-scope.js';

/** The scope, with what this layer adds to it. */
export interface Scope extends context.Scope {
  readonly request?: RequestScope | undefined;
  /** The outermost call, which closes the results that its callees return and nobody reads. */
  readonly root?: PooledCall | undefined;
  /** Serves the methods of objects that Nest did not make. */
  readonly locator?: PoolLocator | undefined;
}

export const NO_SCOPE = context.NO_SCOPE as Scope;
export const scopes = context.scopes as AsyncLocalStorage<Scope>;
export const currentScope = context.currentScope as () => Scope;

/** The pools that the running code must use, given those that Nest has injected into its object. */
export function locatorIn<Own extends PoolLocator | undefined>(scope: Scope, own: Own) {
  return scope.locator?.overrides ? scope.locator : own;
}

export function noScopeError(name: string, use: string): PoolError {
  return new PoolError(
    'NO_POOL_SCOPE',
    name,
    `${describePool(name)}: ${use} outside any call that holds a lease. ` +
      'Put @UsePooled() on this method or on a caller, or use PoolService.run().',
  );
}
