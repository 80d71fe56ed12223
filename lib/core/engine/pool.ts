import type { BudgetShare } from '../budget/budget-share.js';
import type { ResolvedAbandonedConfig } from '../config/resolve-abandoned-config.js';
import { orInfinity } from '../config/value-types.js';
import { PoolTimeoutError } from '../errors/pool-timeout.error.js';
import type { PoolError } from '../errors/pool.error.js';
import type { InternalBorrowOptions, Substitute } from '../interfaces/pool-internals.interface.js';
import type {
  DestroyReason,
  KeyedPooledObjectFactory,
} from '../interfaces/pooled-object-factory.interface.js';
import { CreateBackoff } from '../overload/create-backoff.js';
import { displacedBy } from '../overload/displacement.js';
import { Groups } from '../overload/fair-order.js';
import { LoadShedder } from '../overload/load-shedder.js';
import { RecentLoad } from '../stats/recent-load.js';
import { readClock } from '../utils/clock.js';
import { DONE } from '../utils/promises.js';
import { BorrowErrors, type Refusal } from './borrow-errors.js';
import { type BorrowTerms, readTerms } from './borrow-terms.js';
import { PoolEmitter } from './events.js';
import { FactoryRunner, type Failure, type Step } from './factory-runner.js';
import { PoolLease } from './lease.js';
import { ObjectLifecycle } from './object-lifecycle.js';
import { SlotQueue } from './slot-queue.js';
import type { Partition, Slot, Slots } from './slots.js';
import { Supplier } from './supplier.js';
import { type Waiter, type WaitLine, WaitQueue } from './wait-queue.js';

type Borrower<T extends object> = Waiter<Partition<T>>;
/** A partition for each slot that a borrow's own sweep for leaks is about to free. */
type Reclaimed<T extends object> = Partition<T>[] | undefined;

/**
 * Borrow, return and dispatch, for plain and keyed pools alike. Hooks and listeners may call back
 * into the pool, so its state is brought up to date before one is called.
 */
export class Pool<T extends object> {
  isClosed = false;
  isPaused = false;
  budget: BudgetShare<T> | undefined = undefined;
  substitute: Substitute<T> | undefined = undefined;
  readonly events = new PoolEmitter();
  readonly recent = new RecentLoad();
  readonly groups = new Groups<Borrower<T>>(this.slots.counters);
  readonly queue: WaitQueue<Partition<T>> = new WaitQueue(this.groups, this);
  readonly runner = new FactoryRunner(this.factory, this.events);
  readonly lifecycle: ObjectLifecycle<T> = new ObjectLifecycle(this.slots, this.runner, this);
  readonly supplier: Supplier<T> = new Supplier(this.slots, this.runner, this.lifecycle, this);
  readonly backoff: CreateBackoff<T> = new CreateBackoff(this.slots, this);
  readonly errors: BorrowErrors<T> = new BorrowErrors(this, this.slots);
  protected sweep: ((key: string | undefined, now: number) => Reclaimed<T>) | undefined = undefined;
  protected readonly shedder: LoadShedder<T> = new LoadShedder(this.queue.lines, this);
  private readonly slotQueue = new SlotQueue<Partition<T>>();
  /** Changes that hooks and listeners made during a dispatch. Handling them in it would recurse. */
  private readonly backlog: Partition<T>[] = [];
  private isDispatching = false;

  constructor(
    readonly name: string,
    readonly factory: KeyedPooledObjectFactory<T>,
    readonly slots: Slots<T>,
    public abandoned: ResolvedAbandonedConfig,
  ) {}

  // Borrowing

  /** Returns the lease itself when an idle object needs no hook. Throws when the borrow is refused. */
  borrow(key: string | undefined, options?: InternalBorrowOptions) {
    const { slots } = this;
    this.substitute?.admit(key);
    const terms = readTerms(this.name, options, this.abandoned.logAbandoned);
    const now = readClock();
    const reclaimed = this.sweep?.(key, now);
    const partition = slots.partitionFor(key);
    if (this.isClosed) throw this.reportFailure(partition, this.errors.closed(terms.holder));

    const slot = partition.waiters.demand === 0 ? slots.nextIdle(partition) : undefined;
    const mayLend = slot && !this.isPaused && this.groups.hasRoom(terms.group);
    if (mayLend && this.supplier.isReady(slot, now)) return this.lend(slot, terms, now, now);

    const millis = terms.maxWaitMillis ?? slots.config.maxWaitMillis;
    const refusal = this.reasonNotToQueue(partition, millis);
    const displaced = refusal && this.admitOrThrow(partition, terms, now, refusal, reclaimed);
    // A borrow that may not queue may still have its object made, within that hook's own limit.
    const limitMillis = orInfinity(millis || slots.config.createTimeoutMillis);
    const waiter = this.queue.enter(partition.waiters, terms, now, limitMillis);
    const lease = waiter.outcome<PoolLease<T>>();
    if (displaced) this.refuse(displaced, refusal);

    const isFull = partition.idle.size === 0 && partition.size >= partition.maxTotal;
    // A dispatch could do nothing for a key whose every slot is busy.
    if (!isFull || this.backoff.stalling.size > 0) this.dispatch(partition, now);
    if (waiter.list) this.watch(waiter, options);
    return lease;
  }

  private reasonNotToQueue(partition: Partition<T>, maxWaitMillis: number): Refusal | undefined {
    const { waiters, maxWaiters } = partition;
    const { config, only } = this.slots;
    if (!config.blockWhenExhausted) return 'POOL_EXHAUSTED';
    if (maxWaitMillis === 0) return 'POOL_TIMEOUT';
    const isFull =
      (maxWaiters >= 0 && Math.max(waiters.size - partition.incoming, 0) >= maxWaiters) ||
      (!only && config.maxWaiters >= 0 && this.queue.queued >= config.maxWaiters);
    return isFull ? 'POOL_QUEUE_FULL' : undefined;
  }

  /** A borrow that may not queue gets in if an object can be had, or in place of the waiter returned. */
  private admitOrThrow(
    partition: Partition<T>,
    terms: BorrowTerms,
    now: number,
    refusal: Refusal,
    reclaimed: Reclaimed<T>,
  ): Borrower<T> | undefined {
    if (this.canSupply(partition, terms, reclaimed)) return undefined;
    const displaced = refusal === 'POOL_QUEUE_FULL' && displacedBy(partition.waiters, terms);
    if (displaced) return displaced;
    throw this.reportFailure(partition, this.errors.refusal(refusal, partition, terms, now));
  }

  private canSupply(partition: Partition<T>, terms: BorrowTerms, reclaimed: Reclaimed<T> = []) {
    const { slots } = this;
    const { waiters, counters } = partition;
    if (this.isPaused || !this.groups.hasRoom(terms.group, waiters.order)) return false;
    if (partition.incoming > waiters.demand || slots.nextIdle(partition)) return true;
    if (!this.backoff.mayAttempt(partition)) return waiters.size + counters.numActive === 0;
    if (partition.size >= partition.maxTotal) return reclaimed.includes(partition);
    if (slots.hasRoom(partition) || reclaimed.length > 0 || slots.leastRecentlyUsed()) return true;
    return !!this.budget?.mayGrant();
  }

  /** Left until the borrow is known to wait, as it may cost a timer, a listener or a closure. */
  private watch(waiter: Borrower<T>, options: InternalBorrowOptions | undefined): void {
    this.queue.watch(waiter);
    this.shedder.start();
    if (this.events.listeners.wait || options?.onWait) this.announceWait(waiter, options);
  }

  private announceWait(waiter: Borrower<T>, options: InternalBorrowOptions | undefined): void {
    const { list, terms } = waiter;
    if (list && this.events.listeners.wait) {
      const { key } = list.owner;
      this.events.emitInContext('wait', { key, holder: terms.holder, ended: waiter.ended() });
    }
    if (waiter.list) options?.onWait?.((reason) => waiter.list && this.withdraw([waiter], reason));
  }

  serve(slot: Slot<T>, now: number): void {
    const waiter = slot.partition.waiters.next();
    this.queue.leave(waiter);
    waiter.resolve(this.lend(slot, waiter.terms, waiter.startedAt, now));
  }

  private lend(slot: Slot<T>, terms: BorrowTerms, askedAt: number, now: number): PoolLease<T> {
    const { slots, events } = this;
    const { key, counters } = slot.partition;
    const lease = new PoolLease(this, slot, terms, slots.counters.borrowedCount + 1, now);
    const waitMillis = now - askedAt;
    slots.toLent(slot, lease);
    this.recent.borrowed(now, waitMillis, slots.counters.numActive);
    counters.borrowed(now, waitMillis);
    if (terms.group) this.groups.addHeld(terms.group, 1);
    if (events.listeners.borrow) events.emit('borrow', { key, holder: terms.holder, waitMillis });
    return lease;
  }

  // Turning waiters away

  /** For borrowers that gave up. All leave before any dispatch can serve one of them. */
  withdraw(waiters: Borrower<T>[], reason: unknown): void {
    for (const partition of waiters.map((waiter) => this.dequeueWithError(waiter, reason))) {
      this.supplier.unclaimSurplus(partition);
      this.dispatch(partition);
    }
  }

  /** For a borrower that the pool gives up on. */
  refuse(waiter: Borrower<T>, code: Refusal): void {
    const { list, terms, startedAt } = waiter;
    const error = this.errors.refusal(code, list!.owner, terms, startedAt);
    this.withdraw([waiter], error);
    this.reportFailure(list!.owner, error, startedAt);
  }

  failWaiters(partition: Partition<T>, cause: unknown, ticket?: number): void {
    const { waiters } = partition;
    const fail = (waiter: Borrower<T>) => {
      const { startedAt, terms, dueAt } = waiter;
      // createTimeoutMillis equals maxWaitMillis by default, and a borrower should hear of the latter.
      if (readClock() >= dueAt) return this.refuse(waiter, 'POOL_TIMEOUT');
      const error = this.errors.createFailed(partition, cause, startedAt, terms.holder);
      this.reportFailure(this.dequeueWithError(waiter, error), error, startedAt);
    };
    if (this.demandOf(partition) === 0) return;
    if (ticket === undefined) return fail(waiters.next());
    while (waiters.first && waiters.first.value.ticket < ticket) fail(waiters.first.value);
  }

  protected dequeueWithError(waiter: Borrower<T>, error: unknown): Partition<T> {
    const partition = waiter.list!.owner;
    this.queue.leave(waiter);
    waiter.resolve(Promise.reject(error));
    return partition;
  }

  /** Counts and reports a failed borrow. `askedAt` is given for one that waited. */
  protected reportFailure(partition: Partition<T>, error: PoolError, askedAt?: number): PoolError {
    const { slots, events } = this;
    const now = readClock();
    const report = { key: partition.key, holder: error.holder };
    if (askedAt !== undefined)
      this.recent.waitedInVain(now, now - askedAt, slots.counters.numActive);
    partition.counters.refused(now, error.code);
    slots.forgetIfEmpty(partition);
    this.budget?.ask();
    if (error instanceof PoolTimeoutError) events.emit('timeout', { ...report, error });
    else events.emit('reject', { ...report, error });
    return error;
  }

  // Returning. Nothing here rejects, and what finishes at once returns `DONE`.

  /** `closing` is the result of the object's own close method, if its holder has called that. */
  takeBack(slot: Slot<T>, reason?: DestroyReason, closing?: unknown): Promise<void> {
    const { slots, events } = this;
    const { key, counters } = slot.partition;
    const { borrowedAt, holder, group } = slot.lease!;
    const now = readClock();
    const heldMillis = now - borrowedAt;
    this.recent.held(now, heldMillis, slots.counters.numActive);
    slots.toPreparing(slot);
    counters.leaseEnded(now, heldMillis, !reason);
    if (group) this.groups.addHeld(group, -1);
    if (!reason && events.listeners.return) events.emit('return', { key, holder, heldMillis });
    const { maxUses, maxPerGroup } = slots.config;
    if ((maxUses > 0 && slot.uses >= maxUses) || now >= slot.expiresAt)
      slots.markRetired(slot, 'expired');
    const done = reason
      ? this.lifecycle.destroy(slot, reason, closing)
      : this.reset(slot, this.runner.steps.return, now);
    if (group && maxPerGroup > 0)
      this.dispatchAll(this.groups.waitersOf(group).map(({ list }) => list!));
    return done;
  }

  reset(slot: Slot<T>, steps: readonly Step[], now: number): Promise<void> {
    const outcome = steps.length === 0 ? undefined : this.runner.run(slot, steps);
    // Not a closure, which would cost an allocation even when no hook returns a promise.
    if (outcome instanceof Promise) return outcome.then(this.shelve.bind(this, slot));
    return this.shelve(slot, outcome, now);
  }

  /** Makes an object that has been reset available. Waiters come before `maxIdle`. */
  private shelve(slot: Slot<T>, failure: Failure | undefined, now = readClock()): Promise<void> {
    const { slots, lifecycle, slotQueue } = this;
    const { partition } = slot;
    if (slot.retiredAs || failure) return lifecycle.destroy(slot, slot.retiredAs ?? 'invalid');
    if (this.isClosed) return lifecycle.destroy(slot, 'closed');
    if (slots.isOverCap(partition)) return lifecycle.destroy(slot, 'surplus');
    const demand = this.demandOf(partition);
    const needsDispatch = partition.idle.size + partition.incoming > 0 || this.isDispatching;
    slots.setIdleSince(slot, now);
    if (demand > 0 && !needsDispatch && !slotQueue.first && this.supplier.isReady(slot, now)) {
      // The short cut for a busy pool, where a dispatch would do this and nothing else.
      this.serve(slot, now);
      return DONE;
    }
    if (partition.idle.size >= partition.maxIdle && demand <= partition.activating.size)
      return lifecycle.destroy(slot, 'surplus');
    slots.toIdle(slot);
    if (this.queue.size > 0) this.dispatch(partition, now);
    return DONE;
  }

  freed(slot: Slot<T>, replacement: Slot<T> | undefined): void {
    this.backoff.forget(slot);
    this.budget?.usageChanged();
    if (replacement) this.supplier.create(replacement);
    this.dispatch(slot.partition);
  }

  // Dispatching

  /** How many of the key's waiters could be served now. */
  demandOf(partition: Partition<T>): number {
    return this.isPaused ? 0 : partition.waiters.demand;
  }

  /**
   * Matches waiters with idle objects and free slots. A change that could serve one ends here, after
   * which no waiter lacks an object on its way unless there is truly none to be had. `now` saves a
   * clock read for a caller that has just made one.
   */
  dispatch(partition: Partition<T>, now?: number): void {
    const { backlog, slotQueue } = this;
    if (this.isDispatching) return void backlog.push(partition);
    this.isDispatching = true;
    try {
      for (let next: Partition<T> | undefined = partition; next; next = backlog.pop()) {
        this.lendIdle(next, now);
        this.rank(next);
        this.slots.forgetIfEmpty(next);
        while (backlog.length === 0 && slotQueue.first) {
          if (!this.grantSlot(slotQueue.first.owner)) break;
        }
        now = undefined;
      }
    } finally {
      this.isDispatching = false;
    }
  }

  dispatchAll(lines: WaitLine<Partition<T>>[] = this.queue.lines.toArray()): void {
    for (const { owner } of lines.reverse()) this.backlog.push(owner);
    if (lines.length > 0) this.dispatch(this.backlog.pop()!);
  }

  /** A returned object is not made to wait for a create that is under way. */
  private lendIdle(partition: Partition<T>, now: number | undefined): void {
    while (partition.idle.size > 0 && this.demandOf(partition) > partition.activating.size) {
      const slot = this.slots.nextIdle(partition);
      if (!slot) return;
      now ??= readClock();
      // A waiter of another key that goes first needs the slot more than this key needs its object.
      const rival = this.slotQueue.rivalOf(partition.waiters, partition.activating.size);
      if (now >= slot.expiresAt) void this.lifecycle.destroy(slot, 'expired');
      else if (!rival || !this.grantSlot(rival.owner)) this.supplier.activate(slot, now);
      now = undefined;
    }
  }

  /** Queues a key for a slot if it needs a new object, and may make one. */
  private rank(partition: Partition<T>): void {
    const { waiters, incoming } = partition;
    this.queue.recount(waiters);
    this.slotQueue.rank(waiters, this.needsSlot(partition) ? waiters.next(incoming) : undefined);
  }

  private needsSlot(partition: Partition<T>): boolean {
    return (
      this.demandOf(partition) > partition.incoming &&
      (partition.size < partition.maxTotal || !!this.backoff.expendable(partition)) &&
      this.backoff.mayAttempt(partition)
    );
  }

  /** Returns `false` if the pool is full and nothing can give way. */
  private grantSlot(partition: Partition<T>): boolean {
    const { slots, backoff } = this;
    this.budget?.ask();
    // The ranking is stale if a hook has changed this key during the current dispatch.
    if (this.needsSlot(partition) && (slots.hasRoom(partition) || !backoff.makeRoom(partition))) {
      const victim = slots.size === slots.maxTotal ? slots.leastRecentlyUsed() : undefined;
      if (!victim && !slots.hasRoom(partition)) return false;
      this.supplier.order(partition, victim);
    }
    this.rank(partition);
    return true;
  }
}
