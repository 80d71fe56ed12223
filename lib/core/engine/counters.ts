import type { PoolErrorCode } from '../errors/pool.error.js';
import type { PoolStats } from '../interfaces/pool-stats.interface.js';

const NO_TALLIES = {
  createdCount: 0,
  createFailedCount: 0,
  destroyedCount: 0,
  destroyedByEvictorCount: 0,
  destroyedByBorrowValidationCount: 0,
  abandonedCount: 0,
  timedOutCount: 0,
  rejectedCount: 0,
};

/** The figures of one key, which also add up into those of its pool. */
export class Counters {
  numActive = 0;
  borrowedCount = 0;
  /** When an object was last lent or returned, or a create began with no failure before it. */
  progressAt = 0;
  /** When a borrower last timed out or was refused. */
  refusedAt = -Infinity;
  private returnedCount = 0;
  private waitMillis = 0;
  private maxWaitMillis = 0;
  private activeMillis = 0;
  private maxActiveMillis = 0;
  private readonly tallies = { ...NO_TALLIES };
  private rejections: PoolStats['rejectedCountByCode'] | undefined = undefined;

  constructor(private readonly total?: Counters) {}

  count(tally: keyof typeof NO_TALLIES): void {
    this.tallies[tally]++;
    this.total?.count(tally);
  }

  progressed(now: number): void {
    this.progressAt = now;
    this.total?.progressed(now);
  }

  borrowed(now: number, waitMillis: number): void {
    this.numActive++;
    this.borrowedCount++;
    this.progressAt = now;
    if (waitMillis > 0) {
      this.waitMillis += waitMillis;
      if (waitMillis > this.maxWaitMillis) this.maxWaitMillis = waitMillis;
    }
    this.total?.borrowed(now, waitMillis);
  }

  leaseEnded(now: number, heldMillis: number, isReturned: boolean): void {
    this.numActive--;
    this.total?.leaseEnded(now, heldMillis, isReturned);
    if (!isReturned) return;
    this.returnedCount++;
    this.progressAt = now;
    this.activeMillis += heldMillis;
    if (heldMillis > this.maxActiveMillis) this.maxActiveMillis = heldMillis;
  }

  refused(now: number, code: PoolErrorCode): void {
    this.refusedAt = now;
    this.total?.refused(now, code);
    this.tallies[code === 'POOL_TIMEOUT' ? 'timedOutCount' : 'rejectedCount']++;
    if (code === 'POOL_TIMEOUT') return;
    this.rejections ??= {};
    this.rejections[code] = (this.rejections[code] ?? 0) + 1;
  }

  snapshot() {
    return {
      numActive: this.numActive,
      borrowedCount: this.borrowedCount,
      returnedCount: this.returnedCount,
      ...this.tallies,
      rejectedCountByCode: { ...this.rejections },
      meanBorrowWaitTimeMillis: this.waitMillis / (this.borrowedCount || 1),
      maxBorrowWaitTimeMillis: this.maxWaitMillis,
      meanActiveTimeMillis: this.activeMillis / (this.returnedCount || 1),
      maxActiveTimeMillis: this.maxActiveMillis,
    };
  }
}
