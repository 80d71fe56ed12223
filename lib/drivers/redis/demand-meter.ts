import type { BudgetUsage } from '../../core/interfaces/pool-budget.interface.js';

/** Demand comes and goes between two borrows. Giving objects up in each lull would churn them. */
const PEAK_PERIOD_MILLIS = 1500;
/** How often `sample()` is to be called, and how much each sample counts: about a second's average. */
export const SAMPLE_MILLIS = 100;
const SAMPLE_WEIGHT = 0.1;

/** The highest value seen lately: each is remembered for between one and two periods. */
class RecentPeak {
  private current = 0;
  private previous = 0;
  private periodEndsAt = 0;

  get value(): number {
    return Math.max(this.current, this.previous);
  }

  add(value: number, now: number): void {
    if (now >= this.periodEndsAt) {
      this.previous = now < this.periodEndsAt + PEAK_PERIOD_MILLIS ? this.current : 0;
      this.current = 0;
      this.periodEndsAt = now + PEAK_PERIOD_MILLIS;
    }
    this.current = Math.max(this.current, value);
  }
}

/**
 * Turns a pool's usage, which changes with every borrow, into steady claims. Only the average counts
 * as demand. If peaks did, a lightly used pool would keep permits idle while another one queues.
 */
export class DemandMeter {
  private average = 0;
  private readonly averagePeak = new RecentPeak();
  private readonly demandPeak = new RecentPeak();
  private readonly desiredPeak = new RecentPeak();

  constructor(private readonly cap: number) {}

  /** What the pool's borrowers keep busy. At least 1 if it has had any lately. */
  get demand(): number {
    return Math.min(this.demandPeak.value, Math.max(1, this.averagePeak.value));
  }

  /** What would cover its peaks and its `minIdle` too. */
  get desired(): number {
    return this.desiredPeak.value;
  }

  /** Takes a look at any moment. Short loans may all fall between two, hence `hasBorrowed`. */
  observe({ demand, desired }: BudgetUsage, hasBorrowed: boolean, now: number): void {
    const inUse = Math.max(demand, Number(hasBorrowed));
    this.demandPeak.add(Math.min(inUse, this.cap), now);
    this.desiredPeak.add(Math.min(Math.max(inUse, desired), this.cap), now);
    // The margin lets an average that falls towards a whole number reach it.
    this.averagePeak.add(Math.ceil(this.average - 0.05), now);
  }

  /** Takes a look at a regular moment. The others come when borrowers wait, so they would mislead. */
  sample({ demand }: BudgetUsage): void {
    this.average += (Math.min(demand, this.cap) - this.average) * SAMPLE_WEIGHT;
  }
}
