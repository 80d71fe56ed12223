import { limitsOf } from '../config/resolve-config.js';
import type { EngineConfig } from '../config/resolved-config.interface.js';
import { orInfinity } from '../config/value-types.js';
import type { FactoryHook } from '../interfaces/pool-events.interface.js';
import type { DestroyReason } from '../interfaces/pooled-object-factory.interface.js';
import { Link, LinkedList } from '../utils/linked-list.js';
import { Counters } from './counters.js';
import type { PoolLease } from './lease.js';
import { WaitLine } from './wait-queue.js';

/** Objects made together would otherwise all retire together. */
const LIFETIME_JITTER = 0.25;

/**
 * `reserved`: no create is pending yet. `preparing`: an activate, validate or passivate hook has it.
 * `testing`: the same, while it stays among the idle. `destroyed` begins with the destroy, and is final.
 */
type SlotState = 'reserved' | 'creating' | 'preparing' | 'idle' | 'testing' | 'lent' | 'destroyed';

/** Other files read these records, and change them only through `Slots`, which takes them writable. */
export type Slot<T extends object> = Readonly<SlotRecord<T>>;
export type Partition<T extends object> = Readonly<PartitionRecord<T>>;

/** One place in the pool, from before its object is made until after that object is destroyed. */
class SlotRecord<T extends object> {
  state: SlotState = 'reserved';
  /** Set once the state has left `creating`. */
  object: T = undefined!;
  /** Set exactly while the state is `lent`. */
  lease: PoolLease<T> | undefined = undefined;
  /** Set when the object must go but is busy. Whoever has it destroys it when done. */
  retiredAs: DestroyReason | undefined = undefined;
  uses = 0;
  idleSince = 0;
  expiresAt = Infinity;
  /** Its place in one of its key's lists, and in one of the whole pool's. */
  readonly keyLink: Link<Slot<T>> = new Link(this);
  readonly poolLink: Link<Slot<T>> = new Link(this);
  createdAt = 0;
  causeOfDeath: unknown = undefined;
  /** Another key's slot, which takes over this one's share of `maxTotal` once it is destroyed. */
  replacement: Slot<T> | undefined = undefined;

  constructor(readonly partition: Partition<T>) {}
}

/** The slots and waiters of one key. A plain pool has one partition, without a key. */
class PartitionRecord<T extends object> {
  maxTotal = 0;
  maxIdle = 0;
  minIdle = 0;
  /** -1 for no limit. */
  maxWaiters = 0;
  /** Slots taken, in any state. It rises only while below `maxTotal`. */
  size = 0;
  /** Those of them that are being destroyed. */
  leaving = 0;
  /** Those of them that are being made for the idle list. */
  readonly adding = new LinkedList<Slot<T>>();
  /** Longest idle first. */
  readonly idle = new LinkedList<Slot<T>>();
  readonly waiters: WaitLine<Partition<T>> = new WaitLine<Partition<T>>(this);
  /** The two stages of objects on their way to the waiters. */
  readonly creating = new LinkedList<Slot<T>>();
  readonly activating = new LinkedList<Slot<T>>();
  /** Objects that were on their way, but may hang, so that no waiter counts on them. */
  readonly unclaimed = new LinkedList<Slot<T>>();
  /** The latest failure to ready an object, until one is next lent. */
  lastFailure: { hook: FactoryHook; error: unknown } | undefined = undefined;
  /** When one of its objects was last found dead, which casts doubt on those idle since before. */
  doubtedAt = -Infinity;
  /** Whether it stays known while it is empty, so that its back-off is not forgotten. */
  isPinned = false;

  constructor(
    readonly key: string | undefined,
    readonly counters: Counters,
  ) {}

  get incoming(): number {
    return this.creating.size + this.activating.size;
  }
}

/** Every object's state and the limits in force. It calls no hook and serves no waiter. */
export class Slots<T extends object> {
  /** What its budget allows it, if it has one. */
  permits = Infinity;
  /** The lower of the pool's own cap and its permits. */
  maxTotal = 0;
  /** Slots counted against `maxTotal`. A replacement shares the slot that it waits for. */
  size = 0;
  readonly all = new Set<Slot<T>>();
  readonly partitions = new Map<string | undefined, Partition<T>>();
  /** The idle objects of every key, least recently used first. */
  readonly idle: LinkedList<Slot<T>>;
  /** Longest held first. */
  readonly lent = new LinkedList<Slot<T>>();
  readonly unclaimed = new LinkedList<Slot<T>>();
  readonly counters = new Counters();
  /** The latest of any key, until that key next lends an object. */
  lastFailure: { key: string | undefined; error: unknown } | undefined = undefined;
  /** The one partition of a plain pool. Its idle list serves as the pool's, which halves the upkeep. */
  readonly only: Partition<T> | undefined = undefined;
  private change: Promise<boolean> | undefined = undefined;
  private onChange: ((isReady: boolean) => void) | undefined = undefined;
  private leaving = 0;

  constructor(public config: EngineConfig) {
    if (!('perKey' in config)) this.only = this.partitionFor(undefined);
    this.idle = this.only?.idle ?? new LinkedList();
    this.configure(config);
  }

  configure(config: EngineConfig): void {
    const isNewLifetime = config.maxLifetimeMillis !== this.config.maxLifetimeMillis;
    // Merging leaves V8 a dictionary, whose copy is much faster to read.
    this.config = { ...config };
    this.setPermits(this.permits);
    for (const key of 'perKey' in config ? Object.keys(config.perKey) : []) this.partitionFor(key);
    for (const partition of this.partitions.values()) {
      this.applyLimits(partition);
      this.forgetIfEmpty(partition);
    }
    if (isNewLifetime) for (const slot of this.all) this.setExpiry(slot);
  }

  setPermits(permits: number): void {
    this.permits = permits;
    this.maxTotal = Math.min(orInfinity(this.config.maxTotal), permits);
  }

  /** The slots that are taken, and not on their way out. */
  get staying(): number {
    return this.size - this.leaving;
  }

  /** How many objects are above a cap that has been lowered, and not yet on their way out. */
  get excess(): number {
    return this.staying - this.maxTotal;
  }

  isOverCap(partition: Partition<T>): boolean {
    return this.excess > 0 || partition.size - partition.leaving > partition.maxTotal;
  }

  hasRoom(partition: Partition<T>): boolean {
    return partition.size < partition.maxTotal && this.size < this.maxTotal;
  }

  /** A caller that may leave a new partition empty must follow with `forgetIfEmpty`. */
  partitionFor(key: string | undefined): Partition<T> {
    return this.only ?? this.partitions.get(key) ?? this.addPartition(key);
  }

  forgetIfEmpty(partition: Partition<T>): void {
    const { key, size, waiters, isPinned } = partition;
    if (size > 0 || waiters.size > 0 || isPinned || !('perKey' in this.config)) return;
    // A key with a floor of its own stays known, so that maintenance can keep it stocked.
    if (this.config.perKey[key!]?.minIdle) return;
    // A late hook can bring back a partition that was forgotten and has since been replaced.
    if (this.partitions.get(key) === partition) this.partitions.delete(key);
  }

  pin(partition: PartitionRecord<T>, isPinned: boolean): void {
    partition.isPinned = isPinned;
  }

  setFailure(partition: PartitionRecord<T>, failure: Partition<T>['lastFailure']): void {
    const { key } = partition;
    partition.lastFailure = failure;
    if (failure) this.lastFailure = { key, error: failure.error };
    else if (this.lastFailure?.key === key) this.lastFailure = undefined;
  }

  doubt(partition: PartitionRecord<T>): void {
    partition.doubtedAt = performance.now();
  }

  /** The idle object that this key would lend next. */
  nextIdle({ idle }: Pick<Partition<T>, 'idle'>, lifo = this.config.lifo): Slot<T> | undefined {
    let link = lifo ? idle.last : idle.first;
    while (link?.value.state === 'testing') link = lifo ? link.previous : link.next;
    return link?.value;
  }

  leastRecentlyUsed(): Slot<T> | undefined {
    return this.nextIdle(this, false);
  }

  /** Resolves to `true` when an object becomes idle or is lent, and to `false` when a slot is freed. */
  nextChange(): Promise<boolean> {
    return (this.change ??= new Promise((resolve) => {
      this.onChange = (isReady) => ((this.change = this.onChange = undefined), resolve(isReady));
    }));
  }

  /** Takes a free slot, or the one that `victim` will leave. */
  reserve(
    partition: PartitionRecord<T>,
    purpose: 'creating' | 'adding',
    victim?: SlotRecord<T>,
  ): Slot<T> {
    const slot = new SlotRecord(partition);
    partition[purpose].append(slot.keyLink);
    this.all.add(slot);
    partition.size++;
    if (victim) victim.replacement = slot;
    else this.size++;
    return slot;
  }

  toCreating(slot: SlotRecord<T>): void {
    slot.state = 'creating';
  }

  fill(slot: SlotRecord<T>, object: T, now: number): void {
    slot.state = 'preparing';
    slot.object = object;
    slot.createdAt = slot.idleSince = now;
    this.setExpiry(slot);
  }

  /** Counts on the slot to serve a waiter of its key. */
  toActivating(slot: Slot<T>): void {
    this.toPreparing(slot);
    slot.partition.activating.append(slot.keyLink);
  }

  isIncoming({ keyLink: { list }, partition }: Slot<T>): boolean {
    return list === partition.creating || list === partition.activating;
  }

  toUnclaimed(slot: Slot<T>): void {
    slot.partition.unclaimed.append(slot.keyLink);
    this.unclaimed.append(slot.poolLink);
  }

  toIdle(slot: SlotRecord<T>): void {
    slot.state = 'idle';
    slot.partition.idle.append(slot.keyLink);
    if (!this.only) this.idle.append(slot.poolLink);
    this.onChange?.(true);
  }

  setIdleSince(slot: SlotRecord<T>, now: number): void {
    slot.idleSince = now;
  }

  setTesting(slot: SlotRecord<T>, isTesting: boolean): void {
    slot.state = isTesting ? 'testing' : 'idle';
    if (!isTesting) this.onChange?.(true);
  }

  toLent(slot: SlotRecord<T>, lease: PoolLease<T>): void {
    slot.state = 'lent';
    slot.lease = lease;
    slot.uses++;
    slot.keyLink.leave();
    this.lent.append(slot.poolLink);
    if (this.lastFailure || slot.partition.lastFailure) this.setFailure(slot.partition, undefined);
    this.onChange?.(true);
  }

  /** Takes the slot from its holder, or from the list that it is on. */
  toPreparing(slot: SlotRecord<T>): void {
    slot.state = 'preparing';
    slot.lease = undefined;
    slot.keyLink.leave();
    slot.poolLink.leave();
  }

  /** The first reason and the first cause stand. */
  markRetired(slot: SlotRecord<T>, reason: DestroyReason, causeOfDeath?: unknown): void {
    slot.retiredAs ??= reason;
    slot.causeOfDeath ??= causeOfDeath;
  }

  toDestroyed(slot: SlotRecord<T>): void {
    this.toPreparing(slot);
    slot.state = 'destroyed';
    (slot.partition as PartitionRecord<T>).leaving++;
    if (!slot.replacement) this.leaving++;
  }

  /** Returns the slot that was waiting for this one, if any. */
  free(slot: SlotRecord<T>): Slot<T> | undefined {
    const { replacement } = slot;
    const partition: PartitionRecord<T> = slot.partition;
    this.all.delete(slot);
    partition.size--;
    partition.leaving--;
    this.onChange?.(false);
    // The object's listeners keep this slot alive, and would keep a whole line of others with it.
    slot.replacement = undefined;
    if (replacement) return replacement;
    this.size--;
    this.leaving--;
    return undefined;
  }

  private addPartition(key: string | undefined): Partition<T> {
    const counters = key === undefined ? this.counters : new Counters(this.counters);
    const partition = new PartitionRecord<T>(key, counters);
    this.applyLimits(partition);
    this.partitions.set(key, partition);
    return partition;
  }

  private applyLimits(partition: PartitionRecord<T>): void {
    const { maxTotal, maxIdle, minIdle, maxWaiters } = limitsOf(this.config, partition.key);
    partition.maxTotal = orInfinity(maxTotal);
    partition.maxIdle = orInfinity(maxIdle);
    partition.minIdle = minIdle;
    partition.maxWaiters = maxWaiters;
  }

  private setExpiry(slot: SlotRecord<T>): void {
    const { maxLifetimeMillis: millis } = this.config;
    slot.expiresAt =
      millis > 0 ? slot.createdAt + millis * (1 - Math.random() * LIFETIME_JITTER) : Infinity;
  }
}
