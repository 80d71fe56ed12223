import type { Percentiles, RecentStats } from '../interfaces/pool-stats.interface.js';

const HALF_WINDOW_MILLIS = 30_000;
const TICKS_PER_MILLI = 100;
/** Sixteen for each doubling up to 2^31 ticks, so a bucket's top is within 7% of its values. */
const BUCKETS = 448;

function bucketOf(millis: number): number {
  const ticks = Math.min(Math.ceil(millis * TICKS_PER_MILLI), 0x7fffffff) | 0;
  if (ticks < 16) return ticks;
  const shift = 27 - Math.clz32(ticks);
  return shift * 16 + (ticks >>> shift);
}

function topOf(bucket: number): number {
  if (bucket < 16) return bucket / TICKS_PER_MILLI;
  if (bucket === BUCKETS - 1) return Infinity;
  return ((17 + (bucket % 16)) * 2 ** ((bucket >> 4) - 1) - 1) / TICKS_PER_MILLI;
}

class Histogram {
  readonly counts = new Uint32Array(BUCKETS);
  longest = 0;

  add(millis: number): void {
    this.counts[bucketOf(millis)]!++;
    if (millis > this.longest) this.longest = millis;
  }
}

/** A percentile is read as "no longer than", so it is rounded up, but never past the longest. */
function percentilesOf(earlier: Histogram, later: Histogram): Percentiles {
  let total = 0;
  const atMost = later.counts.map((count, bucket) => (total += count + earlier.counts[bucket]!));
  const longest = Math.max(earlier.longest, later.longest);
  const at = (share: number) =>
    Math.min(longest, topOf(atMost.findIndex((count) => count >= total * share)));
  return { p50: at(0.5), p95: at(0.95), p99: at(0.99) };
}

class HalfWindow {
  borrowedCount = 0;
  readonly waits = new Histogram();
  readonly holds = new Histogram();

  constructor(public peakActive: number) {}
}

/** The waits and holds of the last 30 to 60 seconds, in constant memory and with no timer. */
export class RecentLoad {
  private earlier = new HalfWindow(0);
  private later = new HalfWindow(0);
  private readonly createdAt = performance.now();
  private turnsAt = this.createdAt + HALF_WINDOW_MILLIS;

  /** `numActive` is the count before the loan, as it is before the end of one in `held()`. */
  borrowed(now: number, waitMillis: number, numActive: number): void {
    const half = this.halfAt(now, numActive);
    half.borrowedCount++;
    half.waits.add(waitMillis);
    if (numActive >= half.peakActive) half.peakActive = numActive + 1;
  }

  waitedInVain(now: number, waitMillis: number, numActive: number): void {
    this.halfAt(now, numActive).waits.add(waitMillis);
  }

  held(now: number, heldMillis: number, numActive: number): void {
    this.halfAt(now, numActive).holds.add(heldMillis);
  }

  snapshot(now: number, numActive: number): RecentStats {
    const later = this.halfAt(now, numActive);
    const { earlier } = this;
    return {
      windowMillis: now - Math.max(this.turnsAt - 2 * HALF_WINDOW_MILLIS, this.createdAt),
      borrowedCount: earlier.borrowedCount + later.borrowedCount,
      peakActive: Math.max(earlier.peakActive, later.peakActive),
      waitMillis: percentilesOf(earlier.waits, later.waits),
      holdMillis: percentilesOf(earlier.holds, later.holds),
    };
  }

  private halfAt(now: number, numActive: number): HalfWindow {
    if (now >= this.turnsAt) this.turn(now, numActive);
    return this.later;
  }

  private turn(now: number, numActive: number): void {
    const turns = Math.floor((now - this.turnsAt) / HALF_WINDOW_MILLIS) + 1;
    this.earlier = turns === 1 ? this.later : new HalfWindow(numActive);
    this.later = new HalfWindow(numActive);
    this.turnsAt += turns * HALF_WINDOW_MILLIS;
  }
}
