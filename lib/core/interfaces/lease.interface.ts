import type { Count, Duration } from '../config/value-types.js';

export interface BorrowOptions {
  /** Withdraws the borrow while it waits. It then rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Replaces the pool's `maxWaitMillis` for this borrow. */
  maxWaitMillis?: Duration | undefined;
  /** Names the borrower in errors, leak reports and `holders()`. */
  holder?: string;
  /** A whole number. A higher one is served first, and refused last. Default: 0. */
  priority?: Count | undefined;
  /** Within a priority, the group that holds the fewest objects is served first. */
  group?: string;
}

/** One borrower's right to one object. Once it has ended, its methods do nothing. */
export interface Lease<T extends object> extends AsyncDisposable {
  /** The object, or a handle on it with `useUsageTracking`. Throws once the lease has ended. */
  readonly value: T;
  /** Aborts if the pool takes the object away: it was abandoned, it died, or the pool closed. */
  readonly signal: AbortSignal;
  /** Counts as use, so that long work is not taken for a leak. */
  touch(): void;
  /** Returns the object, and resolves when it has been reset. Never rejects. */
  release(): Promise<void>;
  /** Destroys the object in place of returning it. Never rejects. */
  invalidate(): Promise<void>;
}
