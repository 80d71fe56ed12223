import { orInfinity } from '../config/value-types.js';
import type { PoolLease } from '../engine/lease.js';
import type { Pool } from '../engine/pool.js';
import type { PoolErrorCode } from '../errors/pool.error.js';
import type {
  BudgetMember,
  BudgetStatus,
  BudgetUsage,
  PoolBudget,
} from '../interfaces/pool-budget.interface.js';
import { detached } from '../utils/detached.js';
import { quote } from '../utils/text.js';

/** How long a borrower that lacked a permit still counts, as the budget hears only now and then. */
const MEMORY_MILLIS = 2000;

interface Listener<T extends object> {
  permitsChanged(): void;
  revoke(lease: PoolLease<T>): void;
  warn(message: string): void;
}

/** One pool's part of a budget. The permits are a cap that moves, so the rest is as in a resize. */
export class BudgetShare<T extends object> {
  private readonly member: BudgetMember;
  private askedAt = -Infinity;
  private askedFor = 0;
  /** The size that a caller who is adding objects waits to reach. */
  private readonly wishes: number[] = [];

  constructor(
    budget: PoolBudget,
    private readonly pool: Pool<T>,
    private readonly listener: Listener<T>,
  ) {
    pool.slots.setPermits(0);
    this.member = detached(() =>
      budget.join({
        name: pool.name,
        usage: () => this.usage(),
        setPermits: (permits) => this.setPermits(permits),
        revokeExcess: () => this.revokeExcess(),
        warn: (message) => listener.warn(message),
      }),
    );
  }

  status(): BudgetStatus {
    return this.member.status();
  }

  usageChanged(): void {
    detached(() => this.member.usageChanged());
  }

  /** Whether only the budget keeps the pool from growing. */
  get isInTheWay(): boolean {
    const { size, permits, config } = this.pool.slots;
    return size >= permits && size < orInfinity(config.maxTotal);
  }

  /** Asks for a permit if one is lacking. It may be given before this returns. */
  ask(): void {
    if (!this.isInTheWay || this.pool.isClosed) return;
    this.askedAt = performance.now();
    this.askedFor = this.pool.slots.size + 1;
    this.usageChanged();
  }

  /** Whether the fleet seems to have a permit for one more waiter. */
  mayGrant(): boolean {
    if (!this.isInTheWay) return false;
    const { reachable, maxTotal, total, held } = this.status();
    return reachable && maxTotal - total + held - this.pool.slots.size > this.pool.queue.size;
  }

  /** Says why a borrower has no permit, if that is what it lacks. */
  describeLack(): string | undefined {
    if (!this.isInTheWay) return undefined;
    const { name, reachable, error, total, maxTotal, members } = this.status();
    if (!reachable) {
      return `the budget ${quote(name)} could not be reached for a permit${error ? `: ${quote(error)}` : ''}`;
    }
    if (total < maxTotal)
      return `the budget ${quote(name)} had not yet granted a permit, with ${total} of ${maxTotal} in use`;
    const holders = members.map(({ id, held }) => `${quote(id)} holds ${held}`).join(', ');
    return `the fleet is full, with ${total} of the ${maxTotal} permits of ${quote(name)} in use: ${holders}`;
  }

  /** What a health probe makes of a pool that has no permit at all. */
  judge(stallMillis: number): PoolErrorCode | undefined {
    const { size, counters } = this.pool.slots;
    if (size > 0 || !this.isInTheWay) return undefined;
    if (!this.status().reachable) return 'POOL_CREATE_FAILED';
    // With nothing lent there is no return to wait for, so only a recent refusal counts.
    const { refusedAt, progressAt } = counters;
    const isStarved = refusedAt > progressAt && performance.now() - refusedAt < stallMillis;
    return isStarved ? 'POOL_EXHAUSTED' : undefined;
  }

  /** Asks for more permits, so many for each key, and has `use` take those that it got. */
  async request<Result>(counts: number[], use: () => Result): Promise<Result> {
    const wish = counts.reduce((sum, count) => sum + count, this.pool.slots.size);
    this.wishes.push(wish);
    try {
      await detached(() => this.member.refresh());
      this.usageChanged();
      return use();
    } finally {
      this.wishes.splice(this.wishes.indexOf(wish), 1);
    }
  }

  leave(): Promise<void> {
    return detached(() => this.member.leave());
  }

  private usage(): BudgetUsage {
    const { pool } = this;
    const { size, idle, counters, config, partitions } = pool.slots;
    const now = performance.now();
    let demand = counters.numActive;
    for (const { owner } of pool.queue.lines.toArray()) {
      demand += Math.max(
        Math.min(pool.demandOf(owner), owner.maxTotal - owner.counters.numActive),
        0,
      );
    }
    // A borrower that may not queue, or that took another key's slot, leaves no waiter to count.
    const lacked = now - this.askedAt < MEMORY_MILLIS ? this.askedFor : 0;
    if (now - counters.refusedAt < MEMORY_MILLIS && idle.size === 0)
      demand = Math.max(demand, lacked);
    let floor = counters.numActive;
    for (const { minIdle } of partitions.values()) floor += minIdle;
    const cap = pool.isClosed ? 0 : orInfinity(config.maxTotal);
    return {
      size,
      demand: Math.min(demand, cap),
      desired: Math.min(Math.max(demand, floor, lacked, ...this.wishes), cap),
      borrowedCount: counters.borrowedCount,
    };
  }

  private setPermits(permits: number): void {
    const { pool } = this;
    if (permits === pool.slots.permits) return;
    pool.slots.setPermits(permits);
    pool.lifecycle.trimTotal();
    pool.dispatchAll();
    this.listener.permitsChanged();
  }

  /** Objects that nobody holds go first, and then the longest held. */
  private revokeExcess(): void {
    const { slots, lifecycle } = this.pool;
    const error = new Error("The pool's budget could no longer vouch for a new object");
    let excess = slots.excess;
    for (const slot of slots.all) {
      if (excess <= 0) return;
      if (slot.state === 'lent' || slot.state === 'destroyed') continue;
      excess--;
      if (slot.state === 'creating') lifecycle.cancelCreate(slot, error);
      else void lifecycle.retire(slot, 'surplus');
    }
    for (const { lease } of slots.lent.toArray(excess)) if (lease) this.listener.revoke(lease);
  }
}
