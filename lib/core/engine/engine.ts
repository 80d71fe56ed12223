import { BudgetShare } from '../budget/budget-share.js';
import type { ResolvedAbandonedConfig } from '../config/resolve-abandoned-config.js';
import { limitsOf } from '../config/resolve-config.js';
import type { EngineConfig } from '../config/resolved-config.interface.js';
import { orInfinity } from '../config/value-types.js';
import type { PoolBudget } from '../interfaces/pool-budget.interface.js';
import type { PoolEvents } from '../interfaces/pool-events.interface.js';
import type {
  InternalLease,
  PoolExtension,
  PoolInternals,
  Substitute,
} from '../interfaces/pool-internals.interface.js';
import type { KeyedPooledObjectFactory } from '../interfaces/pooled-object-factory.interface.js';
import { busiestOf, statsOf } from '../stats/reports.js';
import { Deadlines } from '../utils/deadlines.js';
import { detached } from '../utils/detached.js';
import { noop } from '../utils/promises.js';
import { describePool } from '../utils/text.js';
import { writeEntry } from '../utils/write-log.js';
import type { PoolLease } from './lease.js';
import { Maintenance } from './maintenance/maintenance.js';
import { Prober } from './maintenance/prober.js';
import { Pool } from './pool.js';
import { type Slot, Slots } from './slots.js';

/** A pool with its background work, and what controls the whole: settings, pausing and closing. */
export class Engine<T extends object> extends Pool<T> implements PoolInternals<T> {
  readonly isKeyed = !this.slots.only;
  readonly maintenance = new Maintenance<T>(this);
  private readonly prober = new Prober<T>(this);
  readonly probe = (key?: string) => this.prober.probe(key);
  readonly isSaturated = (key?: string) => this.prober.isSaturated(key);
  readonly stats = (key?: string) => statsOf(this, key);
  readonly busiest = (limit: number) => busiestOf(this, limit);
  readonly allowDuplicate = (object: T) => void this.lifecycle.alive.delete(object);
  extension: PoolExtension<T> | undefined = undefined;
  /** Unset once the pool has finished closing. */
  private closeDeadlines: Deadlines | undefined = new Deadlines(true);
  private closing: Promise<void> | undefined = undefined;

  constructor(
    name: string,
    factory: KeyedPooledObjectFactory<T>,
    config: EngineConfig,
    abandoned: ResolvedAbandonedConfig,
    budget: PoolBudget | undefined,
  ) {
    super(name, factory, new Slots(config), abandoned);
    const { topUp, leaks } = this.maintenance;
    // Joining may throw, so it comes before any timer is started.
    const share =
      budget &&
      new BudgetShare(budget, this, {
        permitsChanged: () => topUp.requestAll(),
        revoke: (lease) => void leaks.revoke(lease, 'unpermitted'),
        warn: (message) => this.warn('POOL_BUDGET', message),
      });
    this.configure(config);
    this.setAbandonedConfig(abandoned);
    this.budget = share;
  }

  get maxWaitMillis(): number {
    return this.slots.config.maxWaitMillis;
  }

  get load(): number {
    return this.slots.counters.numActive + this.queue.size;
  }

  extend(extension: PoolExtension<T>): void {
    this.extension = extension;
  }

  setSubstitute(substitute: Substitute<T>): void {
    this.substitute = substitute;
    this.runner.replaceFactory(substitute.factory);
  }

  clear(key: string | undefined, includeBusy: boolean): Promise<void> {
    return this.lifecycle.clear(key, includeBusy);
  }

  async dismiss(key: string | undefined, makeError: () => unknown): Promise<void> {
    const waiters = this.slots.partitions.get(key)?.waiters.toArray() ?? [];
    if (waiters.length > 0) this.withdraw(waiters, makeError());
    const leases = this.leases().filter((lease) => lease.describe(0, false).key === key);
    await Promise.all([this.clear(key, true), ...leases.map((lease) => lease.revoke('dismissed'))]);
  }

  prepare(given: InternalLease<T>, session: unknown): Promise<unknown> | undefined {
    const lease = given as PoolLease<T>;
    let work: Promise<unknown> | undefined;
    try {
      const extending = this.extension?.prepare(lease.object);
      work = extending?.then(() => lease.applySession(session)) ?? lease.applySession(session);
    } catch (error) {
      work = Promise.reject(error);
    }
    if (!work) return undefined;
    return this.runner.hookLimit.race('session', work).result.catch((error: unknown) => {
      void lease.invalidate();
      throw error;
    });
  }

  setAbandonedConfig(config: ResolvedAbandonedConfig): void {
    this.abandoned = config;
    this.sweep = config.removeAbandonedOnBorrow ? this.maintenance.leaks.sweepOnBorrow : undefined;
    this.maintenance.start();
  }

  configure(config: EngineConfig): void {
    this.slots.configure(config);
    this.runner.configure(config);
    this.groups.setMaxPerGroup(orInfinity(config.maxPerGroup));
    this.backoff.maxPauseMillis = config.createBackoffMillis;
    this.shedder.restart(config.targetWaitMillis);
    this.lifecycle.trim();
    this.dispatchAll();
    this.maintenance.start();
    this.budget?.usageChanged();
  }

  setPaused(isPaused: boolean): void {
    if (this.isPaused === isPaused || this.isClosed) return;
    this.isPaused = isPaused;
    // Health gives the pool a whole wait from here before it calls it stuck.
    this.slots.counters.progressed(performance.now());
    // Objects that were cleared on their way to a waiter may hang on a server that has gone.
    for (const slot of this.slots.all)
      if (slot.retiredAs && this.slots.isIncoming(slot)) this.slots.toUnclaimed(slot);
    this.events.emit(isPaused ? 'pause' : 'resume', {});
    this.dispatchAll();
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

  abandonServer(isOnIt: (key: string | undefined) => boolean): void {
    const keys = [...this.slots.partitions.keys()].filter(isOnIt);
    for (const key of keys) void this.lifecycle.clear(key, true);
    for (const lease of this.leases())
      if (isOnIt(lease.describe(0, false).key))
        void this.maintenance.leaks.revoke(lease, 'unanswered');
  }

  reportCancel({ holder, cause }: PoolEvents['cancel']): void {
    this.events.emit('cancel', { holder, cause });
  }

  async evict(): Promise<void> {
    const { leaks, evictor } = this.maintenance;
    if (this.isClosed) throw this.errors.closed();
    await detached(() => Promise.all([leaks.maintain(), evictor.run()]));
  }

  override freed(slot: Slot<T>, replacement: Slot<T> | undefined): void {
    super.freed(slot, replacement);
    this.maintenance.topUp.request(slot.partition);
  }

  /** A later call joins the first, and its time limit applies as well. */
  close(timeoutMillis: number): Promise<void> {
    if (!this.isClosed) this.stopServing();
    this.closeDeadlines?.start(timeoutMillis, () => this.revokeWhatIsLeft());
    return (this.closing ??= this.drain());
  }

  warn(code: string, message: string): void {
    const { name, abandoned, events } = this;
    const text = `${describePool(name)}: ${message}`;
    events.guard('factoryError', () => writeEntry(abandoned.logWriter, text, { pool: name, code }));
  }

  leases(): PoolLease<T>[] {
    return this.slots.lent.toArray().map(({ lease }) => lease!);
  }

  objects(): T[] {
    const slots = [...this.slots.all].filter(({ state }) => state !== 'destroyed');
    return slots.map(({ object }) => object).filter(Boolean);
  }

  occupancy() {
    const { slots, queue } = this;
    // The queue keeps this count only for a keyed pool.
    const queued = slots.only ? Math.max(queue.size - slots.only.incoming, 0) : queue.queued;
    return { total: slots.staying, idle: slots.idle.size, queued };
  }

  capsOf(key: string | undefined) {
    const { config } = this.slots;
    return {
      total: orInfinity(config.maxTotal),
      key: orInfinity(limitsOf(config, key).maxTotal),
      group: orInfinity(config.maxPerGroup),
    };
  }

  lastFailure(key?: string): unknown {
    const { partitions, lastFailure } = this.slots;
    if (key === undefined || key === lastFailure?.key) return lastFailure?.error;
    return partitions.get(key)?.lastFailure?.error;
  }

  /** Turns the waiters away, and stops making objects. Holders carry on. */
  private stopServing(): void {
    const lines = this.queue.lines.toArray();
    this.isClosed = true;
    this.maintenance.stop();
    // No listener may run, and find someone to serve, before the last waiter is gone.
    const refusals = lines
      .flatMap((line) => line.toArray())
      .map((waiter) => {
        const error = this.errors.closed(waiter.terms.holder);
        return { partition: this.dequeueWithError(waiter, error), error };
      });
    this.shedder.restart(-1);
    this.backoff.stop();
    this.dispatchAll(lines);
    for (const { partition, error } of refusals) this.reportFailure(partition, error);
    this.runner.createLimit.giveUp(this.errors.closed());
    for (const slot of this.slots.idle.toArray()) void this.lifecycle.retire(slot, 'closed');
  }

  private async drain(): Promise<void> {
    const { slots, lifecycle, closeDeadlines } = this;
    // The hooks' timers do not keep the process alive, and destroys can outlast the time limit.
    closeDeadlines!.start(Infinity, noop);
    while (slots.all.size > 0) await slots.nextChange();
    while (lifecycle.late.size > 0) await Promise.all(lifecycle.late);
    if (this.substitute) await this.substitute.close();
    this.closeDeadlines = undefined;
    try {
      if (this.budget) await this.budget.leave();
    } finally {
      closeDeadlines!.clear();
    }
  }

  private revokeWhatIsLeft(): void {
    for (const lease of this.leases()) this.revokeAtShutdown(lease);
    for (const slot of this.slots.all) this.slots.markRetired(slot, 'closed');
    this.runner.hookLimit.giveUp(this.errors.closed());
  }
}
