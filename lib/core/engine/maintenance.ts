import { defaultEvictionPolicy } from '../config/eviction-policy.js';
import { startTimer } from '../utils/detached.js';
import type { PoolEngine } from './pool-engine.js';

const MIN_PERIOD_MILLIS = 10;
const MAX_PERIOD_MILLIS = 30_000;
/** How stale `minIdle` may get while borrowers are taking the spare objects. */
const FLOOR_LIMIT_MILLIS = 2000;

/** The pool's periodic work. */
export class Maintenance<T extends object> {
  periodMillis = -1;
  private timer: NodeJS.Timeout | undefined;
  private isEvicting = false;

  constructor(private readonly engine: PoolEngine<T>) {}

  get isOn(): boolean {
    return this.periodMillis > 0;
  }

  /** Called again whenever a setting that the period depends on has changed. */
  start(): void {
    if (this.engine.closed) return;
    this.stop();
    this.periodMillis = this.engine.config.timeBetweenEvictionRunsMillis ?? this.derivePeriod();
    if (!this.isOn) return;
    this.schedule();
    this.requestTopUps();
  }

  stop(): void {
    clearTimeout(this.timer);
  }

  /** Half the shortest limit in force, so that none is overshot by more than half. */
  private derivePeriod(): number {
    const { config, inventory, leaks } = this.engine;
    const { removeAbandonedOnBorrow, removeAbandonedOnMaintenance } = leaks.config;
    const hasFloor =
      ('minIdlePerKey' in config && config.minIdlePerKey > 0) ||
      [...inventory.partitions.values()].some(({ minIdle }) => minIdle > 0);
    const limits = [
      config.minEvictableIdleTimeMillis,
      config.softMinEvictableIdleTimeMillis,
      config.maxLifetimeMillis,
      leaks.config.suspectTimeout,
      removeAbandonedOnBorrow || removeAbandonedOnMaintenance
        ? leaks.config.removeAbandonedTimeout
        : 0,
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
    void this.engine.leaks.maintain();
    this.requestTopUps();
    if (this.isEvicting) return;
    this.isEvicting = true;
    await this.engine.evictor.run();
    this.isEvicting = false;
  }

  private requestTopUps(): void {
    for (const partition of this.engine.inventory.partitions.values())
      this.engine.topUp.request(partition);
  }
}
