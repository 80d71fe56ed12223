import type { ResolvedAbandonedConfig } from '../config/resolve-abandoned-config.js';
import { limitsOf } from '../config/resolve-config.js';
import type { EngineConfig } from '../config/resolved-config.interface.js';
import { orInfinity } from '../config/value-types.js';
import type { PoolBudget } from '../interfaces/pool-budget.interface.js';
import type {
  InternalBorrowOptions,
  InternalLease,
  Load,
  PoolInternals,
} from '../interfaces/pool-internals.interface.js';
import type { PoolStats } from '../interfaces/pool-stats.interface.js';
import type { KeyedPooledObjectFactory } from '../interfaces/pooled-object-factory.interface.js';
import { Deadlines } from '../utils/deadlines.js';
import { detached } from '../utils/detached.js';
import { describePool } from '../utils/text.js';
import { writeLog } from '../utils/write-log.js';
import { BudgetShare } from './budget-share.js';
import { Counters } from './counters.js';
import type { PoolLease } from './lease.js';
import { Maintenance } from './maintenance/maintenance.js';
import { Prober } from './maintenance/prober.js';
import { Pool } from './pool.js';

/** Puts a pool, its background work and its budget together, and controls and reports on the whole. */
export class Engine<T extends object> implements PoolInternals<T> {
  readonly pool: Pool<T, BudgetShare<T>>;
  readonly maintenance: Maintenance<T>;
  private readonly prober: Prober<T>;
  private closing: { finished: Promise<void>; deadlines: Deadlines | undefined } | undefined;

  constructor(
    name: string,
    readonly factory: KeyedPooledObjectFactory<T>,
    config: EngineConfig,
    abandoned: ResolvedAbandonedConfig,
    budget: PoolBudget | undefined,
  ) {
    const pool = (this.pool = new Pool(name, factory, config, abandoned));
    const { topUp, leaks } = (this.maintenance = new Maintenance(pool));
    this.prober = new Prober(pool);
    pool.onFreed = (partition) => (topUp.request(partition), this.prober.slotFreed());
    if (budget) {
      pool.budget = new BudgetShare(budget, pool, {
        permitsChanged: () => topUp.requestAll(),
        revoke: (lease) => void leaks.revoke(lease, 'unpermitted'),
        warn: (message) => this.warn('POOL_BUDGET', message),
      });
    }
    this.setAbandonedConfig(abandoned);
  }

  get isKeyed(): boolean {
    return !this.pool.slots.only;
  }

  get isClosed(): boolean {
    return this.pool.isClosed;
  }

  get maxWaitMillis(): number {
    return this.pool.slots.config.maxWaitMillis;
  }

  get abandonedConfig(): ResolvedAbandonedConfig {
    return this.pool.abandoned;
  }

  borrow(key: string | undefined, options?: InternalBorrowOptions) {
    return this.pool.borrow(key, options);
  }

  setAbandonedConfig(config: ResolvedAbandonedConfig): void {
    const { pool, maintenance } = this;
    pool.abandoned = config;
    pool.sweep = config.removeAbandonedOnBorrow ? maintenance.leaks.sweepOnBorrow : undefined;
    maintenance.start();
  }

  configure(config: EngineConfig): void {
    this.pool.configure(config);
    this.maintenance.start();
    this.pool.budget?.usageChanged();
  }

  setPaused(isPaused: boolean): void {
    const { pool } = this;
    if (pool.isPaused === isPaused || pool.isClosed) return;
    pool.isPaused = isPaused;
    // Health gives the pool a whole wait from here before it calls it stuck.
    pool.slots.counters.progressed(performance.now());
    pool.events.emit(isPaused ? 'pause' : 'resume', {});
    pool.dispatchAll();
    this.maintenance.topUp.requestAll();
  }

  async revoke(id: number): Promise<boolean> {
    const lease = this.leases().find((each) => each.id === id);
    if (lease) await this.maintenance.leaks.revoke(lease, 'revoked');
    return !!lease;
  }

  revokeAtShutdown(lease: InternalLease<T>): void {
    void this.maintenance.leaks.revoke(lease as PoolLease<T>, 'closed');
  }

  async evict(): Promise<void> {
    const { leaks, evictor } = this.maintenance;
    if (this.isClosed) throw this.pool.errors.closed();
    await detached(() => Promise.all([leaks.maintain(), evictor.run()]));
  }

  /** A later call joins the first, and its time limit applies as well. */
  close(timeoutMillis: number): Promise<void> {
    const { lifecycle } = this.pool;
    const isFirst = !this.closing;
    const { deadlines, finished } = (this.closing ??= this.prepareToClose());
    if (isFirst) {
      this.maintenance.stop();
      this.pool.stopServing();
    }
    if (this.closing.deadlines) deadlines!.start(timeoutMillis, () => this.revokeWhatIsLeft());
    lifecycle.reportIfEmpty();
    return finished;
  }

  warn(code: string, message: string): void {
    const { name, abandoned, events } = this.pool;
    const text = `${describePool(name)}: ${message}`;
    events.guard('factoryError', () => writeLog(abandoned.logWriter, text, { pool: name, code }));
  }

  leases(): PoolLease<T>[] {
    return this.pool.slots.lent.toArray().map(({ lease }) => lease!);
  }

  capsOf(key: string | undefined) {
    const { config } = this.pool.slots;
    return {
      total: orInfinity(config.maxTotal),
      key: orInfinity(limitsOf(config, key).maxTotal),
      group: orInfinity(config.maxPerGroup),
    };
  }

  stats(key?: string): PoolStats {
    const { slots, queue, recent, budget } = this.pool;
    const now = performance.now();
    const isWhole = key === undefined;
    const partition = slots.partitions.get(key);
    const { counters = new Counters(), idle } = (isWhole ? slots : partition) ?? {};
    const lines = isWhole ? queue.lines.toArray() : [partition?.waiters];
    const askedAt = lines.reduce(
      (at, line) => Math.min(at, line?.first?.value.startedAt ?? at),
      now,
    );
    const [oldest] = slots.lent.toArray(
      Math.min(counters.numActive, 1),
      (slot) => isWhole || slot.partition === partition,
    );
    return {
      numIdle: idle?.size ?? 0,
      numWaiters: (isWhole ? queue : partition?.waiters)?.size ?? 0,
      ...counters.snapshot(),
      oldestWaiterMillis: now - askedAt,
      oldestLeaseMillis: now - (oldest?.lease!.borrowedAt ?? now),
      ...(isWhole && { recent: recent.snapshot(now, counters.numActive) }),
      ...(isWhole && budget && { budget: budget.status() }),
    };
  }

  lastFailure(key?: string): unknown {
    const { partitions, lastFailure } = this.pool.slots;
    if (key === undefined || key === lastFailure?.key) return lastFailure?.error;
    return partitions.get(key)?.lastFailure?.error;
  }

  busiest(limit: number): { keys: Load[]; groups: Load[] } {
    const { slots, queue } = this.pool;
    const top = (loads: Load[]) =>
      loads.sort((a, b) => b.numActive + b.numWaiters - a.numActive - a.numWaiters).slice(0, limit);
    const inUse = new Set([
      ...slots.lent.toArray().map(({ partition }) => partition),
      ...queue.lines.toArray().map(({ owner }) => owner),
    ]);
    const keys = [...(slots.only ? [] : inUse)].map(({ key, counters, waiters }) => ({
      name: key!,
      numActive: counters.numActive,
      numWaiters: waiters.size,
    }));
    const groups = [...queue.groups.byName.values()].map(({ name, held, lanes }) => ({
      name,
      numActive: held,
      numWaiters: [...lanes.values()].reduce((sum, { ranks }) => sum + ranks.size, 0),
    }));
    return { keys: top(keys), groups: top(groups) };
  }

  probe(key?: string) {
    return this.prober.probe(key);
  }

  isSaturated(key?: string): boolean {
    return this.prober.isSaturated(key);
  }

  allowDuplicate(object: T): void {
    this.pool.lifecycle.alive.delete(object);
  }

  private prepareToClose() {
    const { lifecycle, budget } = this.pool;
    const deadlines = new Deadlines(true);
    // The hooks' timers do not keep the process alive, and destroys can outlast the time limit.
    deadlines.start(Infinity, () => {});
    const finished = new Promise<void>((resolve) => {
      lifecycle.onEmpty = () => {
        lifecycle.onEmpty = this.closing!.deadlines = undefined;
        if (budget) return resolve(budget.leave().finally(() => deadlines.clear()));
        deadlines.clear();
        resolve();
      };
    });
    return { finished, deadlines };
  }

  private revokeWhatIsLeft(): void {
    const { slots, runner, errors } = this.pool;
    for (const lease of this.leases()) this.revokeAtShutdown(lease);
    for (const slot of slots.all) slots.markRetired(slot, 'closed');
    runner.hookLimit.giveUp(errors.closed());
  }
}
