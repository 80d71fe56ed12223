import { defaultEvictionPolicy } from '../../config/eviction-policy.js';
import { startTimer } from '../../utils/detached.js';
import type { Pool } from '../pool.js';
import { Evictor } from './evictor.js';
import { LeakWatch } from './leak-watch.js';
import { TopUp } from './top-up.js';

const MIN_PERIOD_MILLIS = 10;
const MAX_PERIOD_MILLIS = 30_000;
/** How stale `minIdle` may get while borrowers are taking the spare objects. */
const FLOOR_LIMIT_MILLIS = 2000;

/** The pool's periodic work. */
export class Maintenance<T extends object> {
  periodMillis = -1;
  readonly evictor = new Evictor(this.pool);
  readonly leaks = new LeakWatch(this.pool);
  readonly topUp = new TopUp(this.pool);
  private timer: NodeJS.Timeout | undefined;
  private isEvicting = false;

  constructor(private readonly pool: Pool<T>) {}

  /** Called again whenever a setting that the period depends on may have changed. */
  start(): void {
    if (this.pool.isClosed) return;
    const period = this.pool.slots.config.timeBetweenEvictionRunsMillis ?? this.derivePeriod();
    // Starting the same period anew at every change could put the next run off for ever.
    if (period !== this.periodMillis) {
      this.stop();
      this.periodMillis = period;
      if (period > 0) this.schedule();
    }
    this.leaks.nextSweepAt = 0;
    this.topUp.isOn = period > 0;
    this.topUp.requestAll();
  }

  stop(): void {
    clearTimeout(this.timer);
    this.topUp.stop();
  }

  /** Half the shortest limit in force, so that none is overshot by more than half. */
  private derivePeriod(): number {
    const { abandoned, slots } = this.pool;
    const { config } = slots;
    const hasFloor =
      ('minIdlePerKey' in config && config.minIdlePerKey > 0) ||
      [...slots.partitions.values()].some(({ minIdle }) => minIdle > 0);
    const reclaims = abandoned.removeAbandonedOnBorrow || abandoned.removeAbandonedOnMaintenance;
    const limits = [
      config.minEvictableIdleTimeMillis,
      config.softMinEvictableIdleTimeMillis,
      config.maxLifetimeMillis,
      abandoned.suspectTimeout,
      reclaims ? abandoned.removeAbandonedTimeout : 0,
      hasFloor ? FLOOR_LIMIT_MILLIS : 0,
      config.testWhileIdle || config.evictionPolicy !== defaultEvictionPolicy ? Infinity : 0,
    ].filter((limit) => limit > 0);
    if (limits.length === 0) return -1;
    const period = Math.floor(Math.min(...limits) / 2);
    return Math.min(Math.max(period, MIN_PERIOD_MILLIS), MAX_PERIOD_MILLIS);
  }

  private schedule(): void {
    this.timer = startTimer(() => void this.run(), this.periodMillis);
  }

  /** Slow idle tests delay only the next eviction, and never the search for leaks. */
  private async run(): Promise<void> {
    this.schedule();
    void this.leaks.maintain();
    this.topUp.requestAll();
    if (this.isEvicting) return;
    this.isEvicting = true;
    await this.evictor.run();
    this.isEvicting = false;
  }
}
