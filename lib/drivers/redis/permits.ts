import type { BudgetedPool } from '../../core/interfaces/pool-budget.interface.js';
import type { Answer, Report } from './budget-script.js';
import { DemandMeter } from './demand-meter.js';

type Claim = Pick<Report, 'held' | 'demand' | 'desired' | 'size'>;

/**
 * One pool's permits: what it asks for, and how many it may use.
 * Redis always has at least `held` on record, as `allowed` rises only with an answer.
 */
export class Permits {
  private allowed = 0;
  /** What the pool was last told. Spare permits stay here, so that each create is checked. */
  private given = 0;
  /** After this, by `performance.now()`, nothing new is made. */
  private usableUntil = 0;
  private size = 0;
  private lacking = false;
  private claimed: Claim = { held: 0, demand: 0, desired: 0, size: 0 };
  private recorded = 0;

  private readonly meter: DemandMeter;
  private borrowedCount = 0;
  /** Whether anyone has borrowed since the pool last had no object. */
  private hasServed = false;
  private isTurnOver = false;

  constructor(
    private readonly pool: BudgetedPool,
    cap: number,
  ) {
    this.meter = new DemandMeter(cap);
  }

  get held(): number {
    return Math.max(this.size, this.allowed);
  }

  /** Whether borrowers wait for want of a permit. */
  get isLacking(): boolean {
    return this.lacking;
  }

  get isActive(): boolean {
    return this.held > 0 || this.meter.desired > 0;
  }

  /** Whether Redis should hear at once: others may wait for a freed permit, or this pool for a new one. */
  get hasNews(): boolean {
    const { held, claimed, meter } = this;
    return (
      held < this.recorded ||
      meter.demand > Math.max(claimed.demand, held) ||
      meter.desired > Math.max(claimed.desired, held)
    );
  }

  /** Reads the pool's usage, and tells it how many objects it may have. */
  update(): void {
    const usage = this.pool.usage();
    const { size, demand, desired, borrowedCount } = usage;
    const now = performance.now();
    const hasBorrowed = borrowedCount !== this.borrowedCount;
    this.borrowedCount = borrowedCount;
    this.size = size;
    this.hasServed = size > 0 && (this.hasServed || hasBorrowed);

    this.meter.observe(usage, hasBorrowed, now);

    if (this.isTurnOver && (this.hasServed || size === 0 || demand === 0)) this.allowed = 0;
    const useful = now < this.usableUntil ? Math.max(size, this.meter.desired) : size;
    this.allowed = Math.min(this.allowed, useful);
    this.lacking = demand > this.held;

    const permits = Math.min(this.allowed, Math.max(size, desired));
    if (permits === this.given) return;
    this.given = permits;
    this.pool.setPermits(permits);
  }

  sample(): void {
    this.meter.sample(this.pool.usage());
  }

  claim(): Claim {
    this.update();
    const { held, size, meter } = this;
    this.recorded = held;
    return (this.claimed = { held, size, demand: meter.demand, desired: meter.desired });
  }

  grant({ held, share }: Answer, usableUntil: number): void {
    // An object that is slow to make serves one borrower before its turn ends, or nobody ever would.
    this.isTurnOver = share === 0 && this.allowed > 0;
    this.allowed = this.isTurnOver ? 1 : Math.min(held, share);
    this.recorded = held;
    this.usableUntil = usableUntil;
    this.update();
  }

  /** The pool keeps the objects that it has, and makes no more. */
  suspend(): void {
    this.usableUntil = 0;
    this.update();
  }

  giveUp(): void {
    this.allowed = 0;
    this.update();
  }
}
