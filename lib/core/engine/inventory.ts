import { limitsOf } from '../config/resolve-config.js';
import { orInfinity } from '../config/value-types.js';
import type { PoolStats } from '../interfaces/pool-stats.interface.js';
import { type Link, LinkedList } from '../utils/linked-list.js';
import { Counters } from './counters.js';
import { Partition } from './partition.js';
import type { EngineConfig } from './pool-engine.js';
import { PoolEntry } from './pool-entry.js';

/** An object became idle or was lent, or a slot was freed. */
type Change = 'ready' | 'freed';

/** The books: which slots are taken, by which key, and which objects are idle. Calls no hook. */
export class Inventory<T extends object> {
  readonly maxTotal: number;
  /** Slots counted against `maxTotal`, which it never exceeds. An heir shares its forebear's. */
  size = 0;
  /** Objects being destroyed that arrived after their slot was given up. */
  slotless = 0;
  readonly entries = new Set<PoolEntry<T>>();
  readonly partitions = new Map<string | undefined, Partition<T>>();
  /** The idle objects of every key, least recently used first. */
  readonly idle: LinkedList<PoolEntry<T>>;
  /** Like the lists of these names in each partition, for every key. */
  readonly lent: LinkedList<PoolEntry<T>>;
  readonly writtenOff = new LinkedList<PoolEntry<T>>();
  readonly counters = new Counters();
  /** The one partition of a plain pool. Its lists serve as the pool's, which halves the upkeep. */
  private readonly only: Partition<T> | undefined = undefined;
  private change: { next: Promise<Change>; announce: (change: Change) => void } | undefined =
    undefined;

  constructor(private readonly config: EngineConfig) {
    this.maxTotal = orInfinity(config.maxTotal);
    for (const key of 'perKey' in config ? Object.keys(config.perKey) : [undefined]) {
      if (this.isPermanent(key)) this.partitionFor(key);
    }
    this.only = this.partitions.get(undefined);
    this.idle = this.only?.idle ?? new LinkedList();
    this.lent = this.only?.lent ?? new LinkedList();
  }

  get isEmpty(): boolean {
    return this.entries.size === 0 && this.slotless === 0;
  }

  /** A caller that may leave a new partition empty must follow with `forgetIfEmpty`. */
  partitionFor(key: string | undefined): Partition<T> {
    let partition = this.only ?? this.partitions.get(key);
    if (!partition) {
      const counters = key === undefined ? this.counters : new Counters(this.counters);
      partition = new Partition(key, limitsOf(this.config, key), counters);
      this.partitions.set(key, partition);
    }
    return partition;
  }

  forgetIfEmpty(partition: Partition<T>): void {
    const { key } = partition;
    if (partition.size > 0 || partition.waiters.size > 0 || this.isPermanent(key)) return;
    // A late hook can bring back a partition that was forgotten and has since been replaced.
    if (this.partitions.get(key) === partition) this.partitions.delete(key);
  }

  hasRoom(partition: Partition<T>): boolean {
    return partition.size < partition.maxTotal && this.size < this.maxTotal;
  }

  /** Takes a free slot, or the one that `forebear` will leave. */
  reserve(partition: Partition<T>, forebear?: PoolEntry<T>): PoolEntry<T> {
    const entry = new PoolEntry(partition);
    this.entries.add(entry);
    partition.size++;
    if (forebear) forebear.heir = entry;
    else this.size++;
    return entry;
  }

  free(entry: PoolEntry<T>): void {
    entry.state = 'destroyed';
    this.entries.delete(entry);
    entry.partition.size--;
    if (!entry.heir) this.size--;
    this.change?.announce('freed');
  }

  addIdle(entry: PoolEntry<T>, now: number): void {
    entry.state = 'idle';
    entry.idleSince = now;
    entry.partition.idle.append(entry.keyLink);
    if (!this.only) this.idle.append(entry.poolLink);
    else entry.poolLink.leave();
    this.change?.announce('ready');
  }

  addLent(entry: PoolEntry<T>): void {
    entry.state = 'lent';
    entry.partition.lent.append(entry.keyLink);
    if (!this.only) this.lent.append(entry.poolLink);
    else entry.poolLink.leave();
    this.change?.announce('ready');
  }

  /** Counts on the entry to serve a waiter of its key. */
  addIncoming(entry: PoolEntry<T>, stage: 'creating' | 'activating'): void {
    entry.poolLink.leave();
    entry.partition[stage].append(entry.keyLink);
    entry.partition.recountQueued();
  }

  writeOff(entry: PoolEntry<T>): void {
    entry.partition.writtenOff.append(entry.keyLink);
    this.writtenOff.append(entry.poolLink);
    entry.partition.recountQueued();
  }

  /** Takes the entry off whichever lists it is on. It keeps its slot. */
  unlist(entry: PoolEntry<T>): void {
    const wasIncoming = entry.partition.isIncoming(entry);
    entry.keyLink.leave();
    entry.poolLink.leave();
    if (wasIncoming) entry.partition.recountQueued();
  }

  /** The idle object that this key would lend next. */
  nextIdle({ idle }: Partition<T>): PoolEntry<T> | undefined {
    if (!this.config.lifo) return firstUntested(idle.first);
    let link = idle.last;
    while (link?.value.state === 'testing') link = link.previous;
    return link?.value;
  }

  leastRecentlyUsed(): PoolEntry<T> | undefined {
    return firstUntested(this.idle.first);
  }

  nextChange(): Promise<Change> {
    if (this.change) return this.change.next;
    let announce!: (change: Change) => void;
    const next = new Promise<Change>((resolve) => {
      announce = (change) => ((this.change = undefined), resolve(change));
    });
    this.change = { next, announce };
    return next;
  }

  stats(key?: string): PoolStats {
    if (key === undefined) return this.counters.snapshot(this.idle.size);
    const partition = this.partitions.get(key);
    return (partition?.counters ?? new Counters()).snapshot(partition?.idle.size ?? 0);
  }

  /** A key with a floor of its own stays known, so that maintenance can keep it stocked. */
  private isPermanent(key: string | undefined): boolean {
    return !('perKey' in this.config) || (this.config.perKey[key!]?.minIdle ?? 0) > 0;
  }
}

function firstUntested<T extends object>(link: Link<PoolEntry<T>> | undefined) {
  while (link?.value.state === 'testing') link = link.next;
  return link?.value;
}
