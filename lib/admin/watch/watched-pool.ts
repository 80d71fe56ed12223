import type { LeaseHolder, PoolStats } from '../../core/index.js';
import type { AnyPool } from '../../scope/pool-locator.js';
import type { BudgetStatus } from '../../core/interfaces/pool-budget.interface.js';

type P = { p50: number; p95: number; p99: number };
export type Stats = PoolStats & {
  rejectedCount: number;
  rejectedCountByCode: Record<string, number>;
  oldestWaiterMillis: number;
  oldestLeaseMillis: number;
  recent?: {
    windowMillis: number;
    borrowedCount: number;
    peakActive: number;
    waitMillis: P;
    holdMillis: P;
  };
  budget?: BudgetStatus;
};
export type Holder = LeaseHolder & { id: number; group?: string };
export type WatchedPool = AnyPool & {
  paused: boolean;
  pause(): void;
  resume(): void;
  revoke(id: number): Promise<boolean>;
  reconfigure(changes: object): void;
  clear(options: { lent: boolean }): Promise<void>;
  internals: { lastFailure(key?: string): unknown };
};
