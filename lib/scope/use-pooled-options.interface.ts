import type { ExecutionContext } from '@nestjs/common';
import type { Duration, Flag } from '../core/index.js';

/** What a `key` function chooses from. */
export interface PoolKeyContext {
  /** The call's arguments, after pipes. */
  // oxlint-disable-next-line typescript/no-explicit-any -- a decorator cannot know the method's types
  args: any[];
  /** Set in a request that passed through `PooledInterceptor`. */
  context?: ExecutionContext;
}

export interface UsePooledOptions {
  /** The key in a keyed pool. Default: the key of the innermost call that uses the same pool. */
  key?: string | ((call: PoolKeyContext) => string);
  /** Take a lease of its own in place of joining the caller's. For background work. */
  isolated?: Flag;
  /** Take turns with the other exclusive calls that share the lease. For transactions. */
  exclusive?: Flag;
  /** Replaces the pool's `maxWaitMillis` for this call. */
  maxWaitMillis?: Duration;
  /** Tells whether an error means that the object is broken, and must be destroyed. */
  // oxlint-disable-next-line typescript/no-explicit-any -- as in a promise's catch()
  invalidateOn?: (error: any) => boolean;
}
