import { waitLimit } from '../config/base-object-pool.config.js';
import { readOption } from '../config/read-settings.js';
import { abortSignal, orInfinity } from '../config/value-types.js';
import type { BorrowOptions } from '../interfaces/lease.interface.js';
import type { CallSite } from '../utils/call-site.js';
import { closedError, fullError } from './borrow-errors.js';
import type { Partition } from './partition.js';
import type { PoolEngine } from './pool-engine.js';
import type { PoolEntry } from './pool-entry.js';
import { PoolLease } from './pool-lease.js';
import type { Waiter } from './waiter.js';

interface LendOptions extends BorrowOptions {
  /** Is handed a way to withdraw a borrow that has to wait. Unlike a signal, it is free until then. */
  onWait?(withdraw: (reason: unknown) => void): void;
}

/** The way in for a borrow: lend at once, queue, or refuse. */
export class Lender<T extends object> {
  constructor(private readonly engine: PoolEngine<T>) {}

  /** Returns the lease itself when an idle object needs no hook. Throws when the borrow is refused. */
  borrow(key: string | undefined, options?: LendOptions): PoolLease<T> | Promise<PoolLease<T>> {
    const { engine } = this;
    const { inventory, leaks } = engine;
    const maxWaitMillis = this.maxWaitOf(options);
    const now = performance.now();
    if (options?.signal) this.checkSignal(options.signal);
    const reclaimed = leaks.sweepOnBorrow(key, now);
    if (engine.closed) throw closedError(engine);

    const partition = inventory.partitionFor(key);
    const site = leaks.captureSite();
    const entry = partition.waiters.size === 0 ? inventory.nextIdle(partition) : undefined;
    if (entry && engine.supplier.isReady(entry, now)) {
      return this.lend(entry, now, now, options?.holder, site);
    }

    const refusal = this.refusal(partition, maxWaitMillis, reclaimed);
    if (refusal === 'POOL_EXHAUSTED' || refusal === 'POOL_QUEUE_FULL') {
      const error = fullError(engine, partition, refusal);
      inventory.forgetIfEmpty(partition);
      throw error;
    }
    const waiter = engine.waitingRoom.enter(partition, now, options?.holder, site);
    if (refusal) engine.waitingRoom.timeOut(waiter);
    else this.wait(waiter, maxWaitMillis, options?.signal, now);
    if (waiter.queueLink) options?.onWait?.(engine.waitingRoom.withdrawalOf(waiter));
    return waiter.lease;
  }

  /** Gives a ready object to a waiter. */
  serve(waiter: Waiter<T>, entry: PoolEntry<T>, now: number): void {
    this.engine.waitingRoom.leave(waiter);
    waiter.resolve(this.lend(entry, waiter.startedAt, now, waiter.holder, waiter.site));
  }

  private lend(
    entry: PoolEntry<T>,
    askedAt: number,
    now: number,
    holder?: string,
    site?: CallSite,
  ) {
    const { events, inventory } = this.engine;
    const { partition } = entry;
    const lease = new PoolLease(this.engine, entry, now, holder, site);
    const waitMillis = now - askedAt;
    inventory.addLent(entry);
    entry.lease = lease;
    entry.uses++;
    partition.lastFailure = undefined;
    partition.lastProgressAt = now;
    partition.counters.borrowed(waitMillis);
    if (events.listeners.borrow) events.emit('borrow', { key: partition.key, holder, waitMillis });
    return lease;
  }

  private wait(
    waiter: Waiter<T>,
    maxWaitMillis: number,
    signal: AbortSignal | undefined,
    now: number,
  ) {
    const { config, dispatcher, events, waitingRoom } = this.engine;
    const { partition } = waiter;
    if (partition.idle.size > 0 || partition.size < partition.maxTotal)
      dispatcher.dispatch(partition, now);
    if (!waiter.queueLink) return;
    // A borrow that may not queue may still have its object made, within that hook's own limit.
    waitingRoom.watch(waiter, orInfinity(maxWaitMillis || config.createTimeoutMillis), signal);
    if (!events.listeners.wait || !waiter.queueLink) return;
    const ended = waiter.ended();
    events.emitInContext('wait', { key: partition.key, holder: waiter.holder, ended });
  }

  /** A wrong signal found only on queueing would leave behind a waiter whom nobody awaits. */
  private checkSignal(signal: AbortSignal): void {
    readOption(this.engine.name, 'signal', signal, abortSignal);
    if (signal.aborted) throw signal.reason;
  }

  private maxWaitOf(options: BorrowOptions | undefined): number {
    const { name, config } = this.engine;
    if (options?.maxWaitMillis === undefined) return config.maxWaitMillis;
    return (
      readOption(name, 'maxWaitMillis', options.maxWaitMillis, waitLimit) ?? config.maxWaitMillis
    );
  }

  /** The limits on queueing apply only to a borrow for which no object can be had or made. */
  private refusal(partition: Partition<T>, maxWaitMillis: number, reclaimed?: Partition<T>[]) {
    const { config } = this.engine;
    const limit = !config.blockWhenExhausted
      ? 'POOL_EXHAUSTED'
      : maxWaitMillis === 0
        ? 'POOL_TIMEOUT'
        : this.isQueueFull(partition) && 'POOL_QUEUE_FULL';
    return limit && !this.canSupply(partition, reclaimed) ? limit : undefined;
  }

  private isQueueFull(partition: Partition<T>): boolean {
    const { config, inventory } = this.engine;
    return (
      partition.counters.numQueued >= partition.maxWaiters ||
      inventory.counters.numQueued >= orInfinity(config.maxWaiters)
    );
  }

  /** `reclaimed` has a partition for each slot that this borrow's own sweep is about to free. */
  private canSupply(partition: Partition<T>, reclaimed: Partition<T>[] = []): boolean {
    const { inventory } = this.engine;
    if (partition.shortfall < 0 || inventory.nextIdle(partition)) return true;
    if (partition.size >= partition.maxTotal) return reclaimed.includes(partition);
    return inventory.hasRoom(partition) || reclaimed.length > 0 || !!inventory.leastRecentlyUsed();
  }
}
