import type { PoolErrorCode } from '../errors/pool.error.js';
import type { BudgetStatus } from './pool-budget.interface.js';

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
  /** Borrows that were refused without timing out. */
  rejectedCount: number;
  rejectedCountByCode: Partial<Record<PoolErrorCode, number>>;
  /** From asking to getting, over the borrows that succeeded. */
  meanBorrowWaitTimeMillis: number;
  maxBorrowWaitTimeMillis: number;
  /** From getting to returning, over the objects that were returned. */
  meanActiveTimeMillis: number;
  maxActiveTimeMillis: number;
  /** How long the oldest waiter has waited, and the oldest lease been held. 0 if there is none. */
  oldestWaiterMillis: number;
  oldestLeaseMillis: number;
  /** For a whole pool, not for one key. */
  recent?: RecentStats;
  /** For a whole pool that has a budget. */
  budget?: BudgetStatus;
  /** For a whole pool whose factory has `poolPreparedStatements`. */
  statementCache?: StatementCacheStats;
}

/** Counts the unnamed statements with parameters that a factory's connections were sent. */
export interface StatementCacheStats {
  /** Those that the server had prepared. */
  hitCount: number;
  /** Those that it had to parse. */
  missCount: number;
  /** Those that it refused before they ran, as after a migration, and that were sent again. */
  resentCount: number;
}

/** The last 30 to 60 seconds. */
export interface RecentStats {
  windowMillis: number;
  borrowedCount: number;
  /** The most objects that were lent at once. */
  peakActive: number;
  /** Of the borrows that were served, and those that waited and then timed out or were refused. */
  waitMillis: Percentiles;
  /** Of the leases that ended, in whatever way. */
  holdMillis: Percentiles;
}

/** Rounded up by at most 7% or 0.01 ms, and 0 when there is nothing to measure. */
export interface Percentiles {
  p50: number;
  p95: number;
  p99: number;
}

/** An open lease. */
export interface LeaseHolder {
  /** For `pool.revoke()`. A pool never uses one twice. */
  id: number;
  holder: string | undefined;
  key: string | undefined;
  group?: string;
  heldMillis: number;
  /** Since the borrow, the last `touch()` or the last tracked use. */
  unusedMillis: number;
  /** Captured with `logAbandoned`. */
  borrowStack?: string;
  /** Captured with `logAbandoned` and `useUsageTracking`. */
  lastUseStack?: string;
  /** In a pool of SQL connections. */
  sql?: SqlActivity | undefined;
}

/** What a lent SQL connection is doing. */
export interface SqlActivity {
  state: 'running' | 'idleInTransaction' | 'idle';
  /** The holder's running or last statement, in at most 300 characters, with `?` for each literal. */
  statement: string | undefined;
  /** How long it has been in that state. */
  forMillis: number;
  /** The session's id on the server: PostgreSQL's `pid`, or MySQL's connection id. */
  serverId: number | undefined;
}
