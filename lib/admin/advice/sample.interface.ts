/** The leases that one holder had open when a sample was taken. */
export interface HolderSample {
  holder: string | undefined;
  count: number;
  meanAgeMillis: number;
}

/** A pool at one moment, and what it did since the sample before. */
export interface Sample {
  /** By `performance.now()`. */
  at: number;
  elapsedMillis: number;
  limit: number;
  paused: boolean;
  /** What the pool's budget allowed it. `Infinity` if it has none. */
  permits: number;
  isBudgetUnreachable: boolean;
  active: number;
  idle: number;
  waiting: number;
  /** The most that were lent at once in the last minute or so, between samples too. */
  peakActive: number;
  oldestWaiterMillis: number;
  /** Borrows that began, less those that the backend failed. */
  arrived: number;
  served: number;
  /** Borrows that timed out or were refused, other than these: */
  failed: number;
  /** Those that did so while the factory was failing for their key. */
  failedByBackend: number;
  returned: number;
  created: number;
  createsFailed: number;
  /** The sum over the borrows that were served. */
  waitedMillis: number;
  /** The sum over the leases that were returned. */
  heldMillis: number;
  /** Those with the most leases. */
  holders: HolderSample[];
}
