import type { AsyncLocalStorage } from 'node:async_hooks';
import * as base from '../context/async-context.js';
import { ReadHistory } from '../context/read-history.js';
import { PoolError } from '../core/index.js';
import { describePool } from '../core/utils/text.js';
import type { SqlContext } from '../sql/transaction-context.js';
import type { PooledCall } from './call/pooled-call.js';
import type { PoolLocator } from './pool-locator.js';
import type { RequestContext } from './request/request-context.js';

/** The async context, with what this layer adds to it. */
export interface CallContext extends SqlContext {
  readonly request?: RequestContext | undefined;
  /** The outermost call, which closes the results that its callees return and nobody reads. */
  readonly root?: PooledCall | undefined;
  /** Serves the methods of objects that Nest did not make. */
  readonly locator?: PoolLocator | undefined;
}

export const NO_CONTEXT = base.NO_CONTEXT as CallContext;
export const contextStorage = base.contextStorage as AsyncLocalStorage<CallContext>;
export const currentContext = base.currentContext as () => CallContext;

/** The pools that the running code must use, given those that Nest has injected into its object. */
export function locatorIn<Own extends PoolLocator | undefined>(context: CallContext, own: Own) {
  return context.locator?.overrides ? context.locator : own;
}

/** Middleware, since the writes of guards and of other middleware come before any interceptor. */
export function startReadHistory(_request: unknown, _response: unknown, next: () => void): void {
  contextStorage.run({ ...currentContext(), readHistory: new ReadHistory() }, next);
}

export function noScopeError(name: string, use: string): PoolError {
  return new PoolError(
    'NO_POOL_SCOPE',
    name,
    `${describePool(name)}: ${use} outside any call that holds a lease. ` +
      'Put @UsePooled() on this method or on a caller, or use PoolService.run().',
  );
}
