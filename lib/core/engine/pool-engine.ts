import type { ResolvedAbandonedConfig } from '../config/resolve-abandoned-config.js';
import type {
  ResolvedKeyedPoolConfig,
  ResolvedPoolConfig,
} from '../config/resolved-config.interface.js';
import type { KeyedPooledObjectFactory } from '../interfaces/pooled-object-factory.interface.js';
import { limitsOf } from '../config/resolve-config.js';
import { orInfinity } from '../config/value-types.js';
import type {
  InternalBorrowOptions,
  InternalLease,
  PoolInternals,
} from '../interfaces/pool-internals.interface.js';
import type { PoolLease } from './pool-lease.js';
import { detached } from '../utils/detached.js';
import { closedError } from './borrow-errors.js';
import { Closer } from './closer.js';
import { Creator } from './creator.js';
import { Destroyer } from './destroyer.js';
import { Dispatcher } from './dispatcher.js';
import { Evictor } from './evictor.js';
import { HolderList } from './holder-list.js';
import { HookRunner } from './hook-runner.js';
import { Inventory } from './inventory.js';
import { LeakWatch } from './leak-watch.js';
import { Lender } from './lender.js';
import { Maintenance } from './maintenance.js';
import { PoolEmitter } from './pool-emitter.js';
import { Prober } from './prober.js';
import { Returner } from './returner.js';
import { Supplier } from './supplier.js';
import { TopUp } from './top-up.js';
import { WaitingRoom } from './waiting-room.js';

export type EngineConfig = ResolvedPoolConfig | ResolvedKeyedPoolConfig;

/**
 * The one mechanism behind plain and keyed pools. Hooks and listeners may call back into the pool, so
 * each part brings the books up to date before it calls one.
 */
export class PoolEngine<T extends object> implements PoolInternals<T> {
  closed = false;
  readonly events = new PoolEmitter();
  readonly inventory: Inventory<T>;
  readonly holders: HolderList<T>;
  readonly hooks: HookRunner<T>;
  readonly leaks: LeakWatch<T>;
  readonly creator: Creator<T>;
  readonly destroyer: Destroyer<T>;
  readonly supplier: Supplier<T>;
  readonly returner: Returner<T>;
  readonly evictor: Evictor<T>;
  readonly lender = new Lender<T>(this);
  readonly waitingRoom = new WaitingRoom<T>(this);
  readonly dispatcher = new Dispatcher<T>(this);
  readonly topUp = new TopUp<T>(this);
  readonly maintenance = new Maintenance<T>(this);
  readonly prober = new Prober<T>(this);
  readonly closer = new Closer<T>(this);

  constructor(
    readonly name: string,
    readonly factory: KeyedPooledObjectFactory<T>,
    readonly config: EngineConfig,
    abandoned: ResolvedAbandonedConfig,
  ) {
    this.inventory = new Inventory(config);
    this.holders = new HolderList(this.inventory);
    this.hooks = new HookRunner(this);
    this.leaks = new LeakWatch(this, abandoned);
    this.creator = new Creator(this);
    this.destroyer = new Destroyer(this);
    this.supplier = new Supplier(this);
    this.returner = new Returner(this);
    this.evictor = new Evictor(this);
    this.maintenance.start();
  }

  get isKeyed(): boolean {
    return 'perKey' in this.config;
  }

  get isClosed() {
    return this.closed;
  }
  get abandonedConfig() {
    return this.leaks.config;
  }
  borrow(key: string | undefined, options?: InternalBorrowOptions) {
    return this.lender.borrow(key, options);
  }
  leases() {
    return this.holders.leases();
  }
  revokeAtShutdown(lease: InternalLease<T>) {
    this.leaks.revokeAtShutdown(lease as PoolLease<T>);
  }
  capsOf(key: string | undefined) {
    return { total: this.inventory.maxTotal, key: orInfinity(limitsOf(this.config, key).maxTotal) };
  }
  stats(key?: string) {
    return this.inventory.stats(key);
  }
  busiest(limit: number) {
    const keys = [...this.inventory.partitions.values()].flatMap(
      ({ key, counters: { numActive, numWaiters } }) =>
        key === undefined ? [] : [{ name: key, numActive, numWaiters }],
    );
    keys.sort((a, b) => b.numActive + b.numWaiters - a.numActive - a.numWaiters);
    return { keys: keys.slice(0, limit), groups: [] };
  }
  async probe(key?: string) {
    if (this.closed) return 'POOL_CLOSED' as const;
    if (!this.isKeyed || key !== undefined) return this.prober.probe(key);
    return this.prober.isStalled() ? ('POOL_EXHAUSTED' as const) : undefined;
  }
  isSaturated(key?: string) {
    return this.prober.isSaturated(key);
  }
  allowDuplicate(object: T) {
    this.creator.forget(object);
  }

  async evict(): Promise<void> {
    if (this.closed) throw closedError(this);
    await detached(() => Promise.all([this.leaks.maintain(), this.evictor.run()]));
  }

  async clear(key: string | undefined, includeBusy: boolean): Promise<void> {
    const entries = includeBusy ? [...this.inventory.entries] : this.inventory.idle.toArray();
    const chosen = entries.filter((entry) => key === undefined || entry.partition.key === key);
    await Promise.all(chosen.map((entry) => this.destroyer.retire(entry, 'cleared')));
  }
}
