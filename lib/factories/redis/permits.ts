import type { BudgetedPool } from '../../core/interfaces/pool-budget.interface.js';
import type { BudgetSettings } from './budget-options.js';
import type { Answer, Report } from './budget-script.js';
import { RecentPeak } from './recent-peak.js';

type Claim = Pick<Report, 'held' | 'demand' | 'desired' | 'size'>;

/** Demand comes and goes between two borrows. Giving objects up in each lull would churn them. */
const PEAK_PERIOD_MILLIS = 1500;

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

  private readonly demand = new RecentPeak(PEAK_PERIOD_MILLIS);
  private readonly desired = new RecentPeak(PEAK_PERIOD_MILLIS);
  private borrowedCount = 0;
  /** Whether anyone has borrowed since the pool last had no object. */
  private hasServed = false;
  private isTurnOver = false;

  constructor(
    private readonly pool: BudgetedPool,
    private readonly settings: BudgetSettings,
  ) {}

  get held(): number {
    return Math.max(this.size, this.allowed);
  }

  /** Whether borrowers wait for want of a permit. */
  get isLacking(): boolean {
    return this.lacking;
  }

  get isActive(): boolean {
    return this.held > 0 || this.desired.value > 0;
  }

  /** Whether Redis should hear at once: others may wait for a freed permit, or this pool for a new one. */
  get hasNews(): boolean {
    const { held, claimed, demand, desired } = this;
    return (
      held < this.recorded ||
      demand.value > Math.max(claimed.demand, held) ||
      desired.value > Math.max(claimed.desired, held)
    );
  }

  /** Reads the pool's usage, and tells it how many objects it may have. */
  update(): void {
    const { size, demand, desired, borrowedCount } = this.pool.usage();
    const now = performance.now();
    const hasBorrowed = borrowedCount !== this.borrowedCount;
    this.borrowedCount = borrowedCount;
    this.size = size;
    this.hasServed = size > 0 && (this.hasServed || hasBorrowed);

    // Short loans may all fall between two looks.
    const inUse = Math.max(demand, Number(hasBorrowed));
    this.demand.add(Math.min(inUse, this.settings.maxTotal), now);
    this.desired.add(Math.min(Math.max(inUse, desired), this.settings.maxTotal), now);

    if (this.isTurnOver && (this.hasServed || size === 0 || demand === 0)) this.allowed = 0;
    const useful = now < this.usableUntil ? Math.max(size, this.desired.value) : size;
    this.allowed = Math.min(this.allowed, useful);
    this.lacking = demand > this.held;

    const permits = Math.min(this.allowed, Math.max(size, desired));
    if (permits === this.given) return;
    this.given = permits;
    this.pool.setPermits(permits);
  }

  claim(): Claim {
    this.update();
    const { held, size, demand, desired } = this;
    this.recorded = held;
    return (this.claimed = { held, size, demand: demand.value, desired: desired.value });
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
