import type { BudgetStatus, Duration, PoolErrorCode } from '../core/index.js';
import type { ReadReplicasStatus } from '../sql/replicas/replica-status.interface.js';

export interface PoolHealthOptions {
  /** The key to probe in a keyed pool. Without one, only the pool's counts are judged. */
  key?: string;
  /** How long the check may take. A probe that takes longer counts as down. Default: 1 s. */
  timeoutMillis?: Duration | undefined;
}

export type PoolHealth = {
  status: 'up' | 'down';
  /** Why it is down. */
  code?: PoolErrorCode;
  /** Every slot is taken. A pool that is busy but moving is still up. */
  saturated: boolean;
  numActive: number;
  numIdle: number;
  numWaiters: number;
  paused?: true;
  /** For a pool with a budget. */
  budget?: Pick<BudgetStatus, 'held' | 'total' | 'maxTotal' | 'reachable'>;
  /** For a pool that has some. They have no say in `status`, since the primary serves in their place. */
  readReplicas?: ReadReplicasStatus;
};

/** Keyed by pool name, as Terminus expects. */
export type PoolHealthResult = Record<string, PoolHealth>;
