import type { LeaseHolder } from '../interfaces/pool-stats.interface.js';
import type { Inventory } from './inventory.js';
import type { Partition } from './partition.js';
import type { PoolLease } from './pool-lease.js';

const NAMED_IN_ERRORS = 3;

/** Finds the open leases by looking, so that borrowing and returning need keep no list of them. */
export class HolderList<T extends object> {
  constructor(private readonly inventory: Inventory<T>) {}

  /** Longest held first. */
  leases(partition?: Partition<T>): PoolLease<T>[] {
    const leases: PoolLease<T>[] = [];
    for (const entry of this.inventory.entries) {
      if (entry.lease && (!partition || entry.partition === partition)) leases.push(entry.lease);
    }
    return leases.sort((a, b) => a.borrowedAt - b.borrowedAt);
  }

  all(): LeaseHolder[] {
    const now = performance.now();
    return this.leases().map((lease) => lease.describe(now));
  }

  longest(partition: Partition<T> | undefined): LeaseHolder[] {
    const now = performance.now();
    return this.leases(partition)
      .slice(0, NAMED_IN_ERRORS)
      .map((lease) => lease.describe(now));
  }
}
