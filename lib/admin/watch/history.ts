import type { PoolStats } from '../../core/index.js';
import type { AnyPool } from '../../nest/pool-locator.js';
import type { HolderSample, Sample } from '../advice/sample.interface.js';

export const SAMPLE_MILLIS = 1000;
const KEPT_SAMPLES = 300;
/** A sample's cost and size do not grow with the pool. */
const EXAMINED_LEASES = 50;
const KEPT_HOLDERS = 5;

const waited = (stats: PoolStats) => stats.meanBorrowWaitTimeMillis * stats.borrowedCount;
const held = (stats: PoolStats) => stats.meanActiveTimeMillis * stats.returnedCount;

/** A pool's last five minutes. It reads the pool's own counters, so a loan pays nothing for it. */
export class History {
  /** Oldest first. */
  readonly samples: Sample[] = [];
  private last: PoolStats;
  private lastAt = performance.now();
  private failedByBackend = 0;

  constructor(private readonly pool: AnyPool) {
    this.last = pool.internals.stats();
    // A borrow's error has a cause only if the factory has failed since its key was last served.
    const count = ({ error }: { error: Error }) => {
      if (error.cause !== undefined) this.failedByBackend++;
    };
    pool.on('timeout', count);
    pool.on('reject', count);
  }

  takeSample(): void {
    const { pool, last, failedByBackend } = this;
    const at = performance.now();
    const stats = pool.internals.stats();
    const served = stats.borrowedCount - last.borrowedCount;
    const failed =
      stats.timedOutCount +
      stats.rejectedCount -
      (last.timedOutCount + last.rejectedCount) -
      failedByBackend;
    this.samples.push({
      at,
      elapsedMillis: at - this.lastAt,
      limit: pool.internals.capsOf(undefined).total,
      paused: pool.paused,
      permits: stats.budget?.held ?? Infinity,
      isBudgetUnreachable: stats.budget?.reachable === false,
      active: stats.numActive,
      idle: stats.numIdle,
      waiting: stats.numWaiters,
      peakActive: stats.recent!.peakActive,
      oldestWaiterMillis: stats.oldestWaiterMillis,
      arrived: Math.max(0, served + failed + stats.numWaiters - last.numWaiters),
      served,
      failed,
      failedByBackend,
      returned: stats.returnedCount - last.returnedCount,
      created: stats.createdCount - last.createdCount,
      createsFailed: stats.createFailedCount - last.createFailedCount,
      waitedMillis: Math.max(0, waited(stats) - waited(last)),
      heldMillis: Math.max(0, held(stats) - held(last)),
      holders: this.sampleHolders(at),
    });
    if (this.samples.length > KEPT_SAMPLES) this.samples.shift();
    this.last = stats;
    this.lastAt = at;
    this.failedByBackend = 0;
  }

  private sampleHolders(now: number): HolderSample[] {
    const leases = this.pool.internals.leases();
    const stride = Math.max(1, leases.length / EXAMINED_LEASES);
    const byHolder = new Map<string | undefined, HolderSample>();
    for (let index = 0; index < leases.length; index += stride) {
      const { holder, heldMillis } = leases[Math.floor(index)]!.describe(now, false);
      const sample = byHolder.get(holder) ?? { holder, count: 0, meanAgeMillis: 0 };
      sample.count += stride;
      sample.meanAgeMillis += ((heldMillis - sample.meanAgeMillis) * stride) / sample.count;
      byHolder.set(holder, sample);
    }
    return [...byHolder.values()].sort((a, b) => b.count - a.count).slice(0, KEPT_HOLDERS);
  }
}
