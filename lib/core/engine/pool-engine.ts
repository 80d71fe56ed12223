import type { ResolvedAbandonedConfig } from '../config/resolve-abandoned-config.js';
import type {
  ResolvedKeyedPoolConfig,
  ResolvedPoolConfig,
} from '../config/resolved-config.interface.js';
import type { KeyedPooledObjectFactory } from '../interfaces/pooled-object-factory.interface.js';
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
export class PoolEngine<T extends object> {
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
