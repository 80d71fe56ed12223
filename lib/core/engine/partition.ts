import type { KeyLimits } from '../config/generic-keyed-object-pool.config.js';
import type { Resolved } from '../config/resolved-config.interface.js';
import { orInfinity } from '../config/value-types.js';
import type { FactoryHook } from '../interfaces/pool-events.interface.js';
import { LinkedList } from '../utils/linked-list.js';
import type { Counters } from './counters.js';
import type { PoolEntry } from './pool-entry.js';
import type { Waiter } from './waiter.js';

/** The objects and borrowers of one key. A plain pool has one partition, without a key. */
export class Partition<T extends object> {
  readonly maxTotal: number;
  readonly maxIdle: number;
  readonly minIdle: number;
  readonly maxWaiters: number;
  /** Slots taken, in any state. Never above `maxTotal`. */
  size = 0;
  /** Longest idle first. */
  readonly idle = new LinkedList<PoolEntry<T>>();
  /** Longest held first. */
  readonly lent = new LinkedList<PoolEntry<T>>();
  /** Oldest first. No object is earmarked: the first to be ready goes to the first in line. */
  readonly waiters = new LinkedList<Waiter<T>>();
  /** The two stages of objects on their way to the waiters. */
  readonly creating = new LinkedList<PoolEntry<T>>();
  readonly activating = new LinkedList<PoolEntry<T>>();
  /** Objects that were on their way when a borrower gave up, and on which no waiter counts. */
  readonly writtenOff = new LinkedList<PoolEntry<T>>();
  /** Objects being made for the idle list. */
  adding = 0;
  /** The latest failure to ready an object, until one is next lent. */
  lastFailure: { hook: FactoryHook; error: unknown } | undefined = undefined;
  /** When an object was last lent or returned, or a create began with no failure before it. */
  lastProgressAt = 0;
  /** Its place in `SlotQueue`, or -1, and the ticket by which it is ranked there. */
  slotQueueIndex = -1;
  slotTicket = 0;

  constructor(
    readonly key: string | undefined,
    limits: Resolved<KeyLimits>,
    readonly counters: Counters,
  ) {
    this.maxTotal = orInfinity(limits.maxTotal);
    this.maxIdle = orInfinity(limits.maxIdle);
    this.minIdle = limits.minIdle;
    this.maxWaiters = orInfinity(limits.maxWaiters);
  }

  get incoming(): number {
    return this.creating.size + this.activating.size;
  }

  /** Waiters with no object on its way. Negative when more objects are coming than are wanted. */
  get shortfall(): number {
    return this.waiters.size - this.incoming;
  }

  isIncoming({ keyLink: { list } }: PoolEntry<T>): boolean {
    return list === this.creating || list === this.activating;
  }

  /** Must follow each change to the waiters or to what is incoming. */
  recountQueued(): void {
    this.counters.addQueued(Math.max(this.shortfall, 0) - this.counters.numQueued);
  }
}
