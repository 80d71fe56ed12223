import type { ExecutionContext } from '@nestjs/common';
import type { Count, Duration, Flag } from '../core/index.js';
import type { IsolationLevel, Propagation } from '../sql/transaction-modes.interface.js';

/** What a `key`, `priority` or `group` function chooses from. */
export interface PoolKeyContext {
  /** The call's arguments, after pipes. */
  // oxlint-disable-next-line typescript/no-explicit-any -- a decorator cannot know the method's types
  args: any[];
  /** Set in a request that passed through `PooledInterceptor`. */
  context?: ExecutionContext;
}

/** The options of every call that borrows. */
export interface PooledCallOptions {
  /** The key in a keyed pool. Default: the key of the innermost call that uses the same pool. */
  key?: string | ((call: PoolKeyContext) => string) | undefined;
  /** Replaces the pool's `maxWaitMillis` for this call. */
  maxWaitMillis?: Duration | undefined;
  /** A higher one is served first, and refused last. Default: the caller's, or 0. */
  priority?: Count | ((call: PoolKeyContext) => Count | undefined) | undefined;
  /** Groups, such as tenants, get fair shares of the pool. Default: the caller's. */
  group?: string | ((call: PoolKeyContext) => string | undefined) | undefined;
}

export interface UsePooledOptions extends PooledCallOptions {
  /** Take a lease of its own in place of joining the caller's. For background work. */
  isolated?: Flag | undefined;
  /** Take turns with the other exclusive calls that share the lease. For `WATCH` and the like. */
  exclusive?: Flag | undefined;
  /** Tells whether an error means that the object is broken, and must be destroyed. */
  // oxlint-disable-next-line typescript/no-explicit-any -- as in a promise's catch()
  invalidateOn?: (error: any) => boolean;
}

export type { IsolationLevel, Propagation };

export interface TransactionOptions extends PooledCallOptions {
  /** Default: the server's. */
  isolation?: IsolationLevel | Uppercase<IsolationLevel> | undefined;
  readOnly?: Flag | undefined;
  /** Default: `'required'`. */
  propagation?: Propagation | undefined;
  /** How many times to run an outermost call again after a serialization failure or a deadlock. */
  retries?: Count | undefined;
  /** Tells whether the transaction commits in spite of an error. The call still rejects with it. */
  // oxlint-disable-next-line typescript/no-explicit-any -- as in a promise's catch()
  noRollbackFor?: ((error: any) => boolean) | undefined;
  /**
   * Rolls back and rejects with `CALL_CANCELLED` this long after the call began, whatever the method
   * is waiting for. Retries share the limit. Default: none.
   */
  timeoutMillis?: Duration | undefined;
}

export interface CancellableOptions {
  /** Cancels the call once it has run for this long. Default: no limit. */
  timeoutMillis?: Duration | undefined;
}
