/** A snapshot of a pool, or of one key. Counts and times cover its whole life. */
export interface PoolStats {
  /** Objects that are lent. */
  numActive: number;
  numIdle: number;
  /** Borrows not yet served, including those whose object is being made or checked. */
  numWaiters: number;
  createdCount: number;
  createFailedCount: number;
  destroyedCount: number;
  borrowedCount: number;
  returnedCount: number;
  destroyedByEvictorCount: number;
  destroyedByBorrowValidationCount: number;
  abandonedCount: number;
  timedOutCount: number;
  /** From asking to getting, over the borrows that succeeded. */
  meanBorrowWaitTimeMillis: number;
  maxBorrowWaitTimeMillis: number;
  /** From getting to returning, over the objects that were returned. */
  meanActiveTimeMillis: number;
  maxActiveTimeMillis: number;
}

/** An open lease. */
export interface LeaseHolder {
  holder: string | undefined;
  key: string | undefined;
  heldMillis: number;
  /** Since the borrow, the last `touch()` or the last tracked use. */
  unusedMillis: number;
  /** Captured with `logAbandoned`. */
  borrowStack?: string;
  /** Captured with `logAbandoned` and `useUsageTracking`. */
  lastUseStack?: string;
}
