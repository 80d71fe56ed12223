import type { PoolStats } from '../interfaces/pool-stats.interface.js';

type Tally = Exclude<keyof PoolStats & `${string}Count`, 'borrowedCount' | 'returnedCount'>;

/** The figures of one key, which also add up into those of its pool. */
export class Counters {
  numActive = 0;
  numWaiters = 0;
  /** The waiters that have no object on its way, to whom alone the limits on queueing apply. */
  numQueued = 0;
  private borrowedCount = 0;
  private returnedCount = 0;
  private waitMillis = 0;
  private maxWaitMillis = 0;
  private activeMillis = 0;
  private maxActiveMillis = 0;
  private readonly tallies: Record<Tally, number> = {
    createdCount: 0,
    createFailedCount: 0,
    destroyedCount: 0,
    destroyedByEvictorCount: 0,
    destroyedByBorrowValidationCount: 0,
    abandonedCount: 0,
    timedOutCount: 0,
  };

  constructor(private readonly total?: Counters) {}

  count(tally: Tally): void {
    this.tallies[tally]++;
    this.total?.count(tally);
  }

  addWaiters(change: number): void {
    this.numWaiters += change;
    this.total?.addWaiters(change);
  }

  addQueued(change: number): void {
    this.numQueued += change;
    this.total?.addQueued(change);
  }

  borrowed(waitMillis: number): void {
    this.numActive++;
    this.borrowedCount++;
    this.waitMillis += waitMillis;
    if (waitMillis > this.maxWaitMillis) this.maxWaitMillis = waitMillis;
    this.total?.borrowed(waitMillis);
  }

  leaseEnded(): void {
    this.numActive--;
    this.total?.leaseEnded();
  }

  returned(heldMillis: number): void {
    this.returnedCount++;
    this.activeMillis += heldMillis;
    if (heldMillis > this.maxActiveMillis) this.maxActiveMillis = heldMillis;
    this.total?.returned(heldMillis);
  }

  snapshot(numIdle: number): PoolStats {
    return {
      numActive: this.numActive,
      numIdle,
      numWaiters: this.numWaiters,
      borrowedCount: this.borrowedCount,
      returnedCount: this.returnedCount,
      ...this.tallies,
      meanBorrowWaitTimeMillis: this.waitMillis / (this.borrowedCount || 1),
      maxBorrowWaitTimeMillis: this.maxWaitMillis,
      meanActiveTimeMillis: this.activeMillis / (this.returnedCount || 1),
      maxActiveTimeMillis: this.maxActiveMillis,
    };
  }
}
