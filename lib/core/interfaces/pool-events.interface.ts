import type { PoolTimeoutError } from '../errors/pool-timeout.error.js';
import type { PoolError } from '../errors/pool.error.js';
import type { LeaseHolder } from './pool-stats.interface.js';
import type { DestroyReason } from './pooled-object-factory.interface.js';

export type FactoryHook = 'create' | 'destroy' | 'validate' | 'activate' | 'passivate';

/**
 * What cancelled a call: its client left, an interceptor answered without it, its `timeoutMillis`
 * passed, its signal aborted, or someone stopped its statement from the admin page.
 */
export type CancelCause = 'client' | 'interceptor' | 'timeout' | 'signal' | 'operator';

/** What each event hands its listeners. `key` is `undefined` in a plain pool. */
export interface PoolEvents {
  create: { key: string | undefined; createMillis: number };
  /** `cause` is what an object that reported its own death gave as the reason. */
  destroy: { key: string | undefined; reason: DestroyReason; cause?: unknown };
  borrow: { key: string | undefined; holder: string | undefined; waitMillis: number };
  return: { key: string | undefined; holder: string | undefined; heldMillis: number };
  /**
   * A borrow cannot be served at once. This event alone is emitted in the borrower's async context.
   * `ended` resolves when the wait does, with the error if it failed.
   */
  wait: {
    key: string | undefined;
    holder: string | undefined;
    ended: Promise<{ error?: unknown }>;
  };
  timeout: { key: string | undefined; holder: string | undefined; error: PoolTimeoutError };
  /** A borrow was refused without timing out. */
  reject: { key: string | undefined; holder: string | undefined; error: PoolError };
  /** A lease went unused for `suspectTimeout`. */
  suspect: LeaseHolder;
  /** A lease went unused for `removeAbandonedTimeout`, and its object was reclaimed. */
  abandoned: LeaseHolder;
  /** A lease was still open when the time to close ran out, or was taken by `revoke()` or a budget. */
  revoked: LeaseHolder;
  /** A cancelled call had work on this pool stopped or refused. Emitted once for each call. */
  cancel: { holder: string | undefined; cause: CancelCause };
  /** `changed` names the settings in force that are now different, derived ones included. */
  reconfigure: { changed: string[] };
  pause: Record<string, never>;
  resume: Record<string, never>;
  /** A factory hook or the eviction policy threw or outlived its time limit. */
  factoryError: { key: string | undefined; hook: FactoryHook | 'evictionPolicy'; error: unknown };
  /** A listener, or the `logWriter` while reporting that event, threw or rejected. */
  listenerError: { event: keyof PoolEvents; error: unknown };
}

export type PoolListener<Event extends keyof PoolEvents> = (payload: PoolEvents[Event]) => unknown;
