import type { LeaseHolder } from '../interfaces/pool-stats.interface.js';
import type { Inventory } from './inventory.js';
import type { Partition } from './partition.js';
import type { PoolLease } from './pool-lease.js';

const NAMED_IN_ERRORS = 3;

/** The open leases, longest held first. */
export class HolderList<T extends object> {
  constructor(private readonly inventory: Inventory<T>) {}

  leases(partition?: Partition<T>, limit = Infinity): PoolLease<T>[] {
    const leases: PoolLease<T>[] = [];
    let link = (partition ?? this.inventory).lent.first;
    for (; link && leases.length < limit; link = link.next) leases.push(link.value.lease!);
    return leases;
  }

  all(): LeaseHolder[] {
    const now = performance.now();
    return this.leases().map((lease) => lease.describe(now));
  }

  longest(partition: Partition<T> | undefined): LeaseHolder[] {
    const now = performance.now();
    return this.leases(partition, NAMED_IN_ERRORS).map((lease) => lease.describe(now));
  }
}
