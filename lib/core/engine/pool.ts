import type { ResolvedAbandonedConfig } from '../config/resolve-abandoned-config.js';
import type { EngineConfig } from '../config/resolved-config.interface.js';
import { orInfinity } from '../config/value-types.js';
import type { PoolError } from '../errors/pool.error.js';
import type { BudgetStatus } from '../interfaces/pool-budget.interface.js';
import type { InternalBorrowOptions } from '../interfaces/pool-internals.interface.js';
import type {
  DestroyReason,
  KeyedPooledObjectFactory,
  RetireScope,
} from '../interfaces/pooled-object-factory.interface.js';
import { CallSite } from '../utils/call-site.js';
import { readClock } from '../utils/clock.js';
import { DONE, noop } from '../utils/promises.js';
import { BorrowErrors, type Refusal } from './borrow-errors.js';
import { type BorrowTerms, readTerms } from './borrow-terms.js';
import { PoolEmitter } from './events.js';
import { FactoryRunner, type Failure, type Step } from './factory-runner.js';
import { PoolLease } from './lease.js';
import { ObjectLifecycle } from './object-lifecycle.js';
import { Groups } from './queue/fair-order.js';
import { LoadShedder } from './queue/load-shedder.js';
import { SlotQueue } from './queue/slot-queue.js';
import { Waiter } from './queue/wait-line.js';
import { WaitQueue } from './queue/wait-queue.js';
import { RecentLoad } from './recent-load.js';
import { type Partition, type Slot, Slots } from './slots.js';
import { Supplier } from './supplier.js';

type Borrower<T extends object> = Waiter<Partition<T>>;

/** What borrowing needs of a budget. */
interface BudgetLink {
  status(): BudgetStatus;
  usageChanged(): void;
  /** A borrower lacks a permit. The budget may give it before this returns. */
  ask(): void;
  /** Whether the fleet seems to have a permit for one more than this many waiters. */
  mayGrant(waiters: number): boolean;
}

/** One executor for every waiter's promise, which saves each a closure. */
let lastResolve: (outcome: never) => void = noop;
const keepResolve = (resolve: typeof lastResolve) => void (lastResolve = resolve);

/**
 * Borrow, return and dispatch, for plain and keyed pools alike. Hooks and listeners may call back
 * into the pool, so its state is brought up to date before one is called.
 */
export class Pool<T extends object, Budget extends BudgetLink = BudgetLink> {
  isClosed = false;
  isPaused = false;
  nextTicket = 0;
  budget: Budget | undefined = undefined;
  /** Reclaims abandoned objects for a borrow, and returns the partition of each. */
  sweep: ((key: string | undefined, now: number) => Partition<T>[] | undefined) | undefined =
    undefined;
  onFreed: (partition: Partition<T>) => void = noop;
  /** Hears that an object became idle or was lent. */
  onReady: (() => void) | undefined = undefined;
  readonly events = new PoolEmitter();
  readonly recent = new RecentLoad();
  readonly slots: Slots<T>;
  readonly queue: WaitQueue<Partition<T>>;
  readonly runner: FactoryRunner<T>;
  readonly lifecycle: ObjectLifecycle<T>;
  readonly supplier: Supplier<T>;
  readonly errors: BorrowErrors<T>;
  private readonly shedder: LoadShedder<Partition<T>>;
  private readonly slotQueue = new SlotQueue<Partition<T>>();
  /** Changes that hooks and listeners made during a dispatch. Handling them in it would recurse. */
  private readonly backlog: Partition<T>[] = [];
  private isDispatching = false;

  constructor(
    readonly name: string,
    readonly factory: KeyedPooledObjectFactory<T>,
    config: EngineConfig,
    public abandoned: ResolvedAbandonedConfig,
  ) {
    this.slots = new Slots(config);
    this.queue = new WaitQueue(new Groups(this.slots.counters), this);
    this.runner = new FactoryRunner(factory, this.events);
    this.lifecycle = new ObjectLifecycle(this.slots, this.runner, this.events, this);
    this.supplier = new Supplier(this.slots, this.runner, this.lifecycle, this);
    this.errors = new BorrowErrors(this, this.slots);
    this.shedder = new LoadShedder(this.queue.lines, {
      exempt: ({ owner, size }) => (this.isPaused || this.isDown(owner) ? size : owner.incoming),
      refuse: (waiters) => this.refuse(waiters, 'POOL_OVERLOADED'),
    });
    this.configure(config);
  }

  // Borrowing

  /** Returns the lease itself when an idle object needs no hook. Throws when the borrow is refused. */
  borrow(key: string | undefined, options?: InternalBorrowOptions) {
    const { slots } = this;
    const terms = readTerms(this.name, options);
    const holder = options?.holder;
    const now = readClock();
    const reclaimed = this.sweep?.(key, now);
    const partition = slots.partitionFor(key);
    if (this.isClosed) throw this.refused(partition, this.errors.closed(holder));

    const site = this.abandoned.logAbandoned ? new CallSite() : undefined;
    const slot = partition.waiters.demand === 0 ? slots.nextIdle(partition) : undefined;
    if (slot && !this.isPaused && !this.atCap(terms.group) && this.supplier.isReady(slot, now))
      return this.lend(slot, now, now, holder, terms.group, site);

    const lease = new Promise<PoolLease<T>>(keepResolve);
    const waiter: Borrower<T> = new Waiter(lastResolve as never, this.nextTicket++, now, holder);
    lastResolve = noop;
    if (site) waiter.withExtras().site = site;
    const maxWaitMillis = terms.maxWaitMillis ?? slots.config.maxWaitMillis;
    if (maxWaitMillis === 0 || !slots.config.blockWhenExhausted || this.isQueueFull(partition))
      this.enqueueIfSupplied(partition, waiter, terms, maxWaitMillis, reclaimed);
    else this.enqueue(partition, waiter, terms, maxWaitMillis);

    const isFull = partition.idle.size === 0 && partition.size >= partition.maxTotal;
    if (!isFull || this.supplier.backoff.stalling.size > 0) this.dispatch(partition, now);
    if (waiter.list) this.watch(waiter, terms.signal, options);
    return lease;
  }

  private enqueue(
    partition: Partition<T>,
    waiter: Borrower<T>,
    terms: BorrowTerms,
    millis: number,
  ) {
    const { waiters } = partition;
    this.queue.enter(waiters, waiter, millis < 0 ? Infinity : millis);
    if (terms.priority !== 0 || terms.group || waiters.order)
      this.queue.rank(waiter, terms.priority, terms.group);
    this.recountQueued(partition);
  }

  /** For a borrow that may not queue. It may still wait for an object that can be had or made. */
  private enqueueIfSupplied(
    partition: Partition<T>,
    waiter: Borrower<T>,
    terms: BorrowTerms,
    millis: number,
    reclaimed?: Partition<T>[],
  ): void {
    const { blockWhenExhausted, createTimeoutMillis } = this.slots.config;
    const enqueue = () => this.enqueue(partition, waiter, terms, millis || createTimeoutMillis);
    if (this.canSupply(partition, terms.group, reclaimed)) return enqueue();
    if (blockWhenExhausted && millis === 0) return (enqueue(), this.timeOut(waiter));
    const code = blockWhenExhausted ? 'POOL_QUEUE_FULL' : 'POOL_EXHAUSTED';
    const displaced =
      blockWhenExhausted && partition.waiters.displacedBy(terms.priority, terms.group);
    if (displaced) return (enqueue(), this.refuse([displaced], code));
    throw this.refused(
      partition,
      this.errors.refusal(partition, code, waiter.holder, this.atCap(terms.group)),
    );
  }

  /** Left until the borrow is known to wait, as it may cost a timer, a listener or a closure. */
  private watch(waiter: Borrower<T>, signal?: AbortSignal, options?: InternalBorrowOptions): void {
    this.queue.watch(waiter, signal);
    this.shedder.start();
    if (this.events.listeners.wait && waiter.line) {
      const { holder, line } = waiter;
      this.events.emitInContext('wait', { key: line.owner.key, holder, ended: waiter.ended() });
    }
    if (options?.onWait && waiter.line) options.onWait(this.withdrawalOf(waiter));
  }

  private isQueueFull(partition: Partition<T>): boolean {
    const { waiters, maxWaiters } = partition;
    const { config, only } = this.slots;
    if (maxWaiters >= 0 && Math.max(waiters.size - partition.incoming, 0) >= maxWaiters)
      return true;
    return !only && config.maxWaiters >= 0 && this.queue.queued >= config.maxWaiters;
  }

  /** `reclaimed` has a partition for each slot that this borrow's own sweep is about to free. */
  private canSupply(partition: Partition<T>, group?: string, reclaimed: Partition<T>[] = []) {
    const { slots, queue } = this;
    const { waiters, counters } = partition;
    if (this.isPaused || (group && !queue.groups.hasRoom(group, waiters.order))) return false;
    if (partition.incoming > waiters.demand || slots.nextIdle(partition)) return true;
    if (!this.supplier.backoff.mayAttempt(partition))
      return waiters.size + counters.numActive === 0;
    if (partition.size >= partition.maxTotal) return reclaimed.includes(partition);
    if (slots.hasRoom(partition) || reclaimed.length > 0 || slots.leastRecentlyUsed()) return true;
    return slots.lacksPermit && this.budget!.mayGrant(queue.size);
  }

  /** Returns the group if it may hold no more. */
  private atCap(group: string | undefined): string | undefined {
    return group && !this.queue.groups.hasRoom(group) ? group : undefined;
  }

  serve(slot: Slot<T>, now: number): void {
    const waiter = slot.partition.waiters.next;
    const { startedAt, holder, extras } = waiter;
    const group = extras && waiter.group;
    this.queue.leave(waiter);
    this.recountQueued(slot.partition);
    waiter.resolve(this.lend(slot, startedAt, now, holder, group, extras?.site));
  }

  private lend(
    slot: Slot<T>,
    askedAt: number,
    now: number,
    holder?: string,
    group?: string,
    site?: CallSite,
  ) {
    const { slots, events } = this;
    const { key, counters } = slot.partition;
    const lease = new PoolLease(this, slot, slots.counters.borrowedCount + 1, now, holder);
    const waitMillis = now - askedAt;
    if (group || site) lease.setOrigin(group, site);
    slots.toLent(slot, lease);
    this.recent.borrowed(now, waitMillis, slots.counters.numActive);
    counters.borrowed(now, waitMillis);
    if (group) this.queue.groups.addHeld(group, 1);
    this.onReady?.();
    if (events.listeners.borrow) events.emit('borrow', { key, holder, waitMillis });
    return lease;
  }

  // Turning waiters away

  timeOut(waiter: Borrower<T>): void {
    const { holder, startedAt, group } = waiter;
    const partition = waiter.line!.owner;
    const error = this.errors.timeout(partition, startedAt, holder, this.atCap(group));
    this.fail(waiter, error);
    this.afterLeaving(partition);
    this.events.emit('timeout', { key: partition.key, holder, error });
  }

  /** All leave before any dispatch can serve one of them. */
  withdraw(waiters: Borrower<T>[], reason: unknown): void {
    const partitions = waiters.map(({ line }) => line!.owner);
    for (const waiter of waiters) this.reject(waiter, reason);
    for (const partition of partitions) this.afterLeaving(partition);
  }

  failWaiters(partition: Partition<T>, cause: unknown, ticket?: number): void {
    const { waiters } = partition;
    const now = readClock();
    const failOne = (waiter: Borrower<T>) => {
      // The two limits are equal by default, and the borrower's own is the one it should hear of.
      if (this.queue.isOverdue(waiter, now)) return this.timeOut(waiter);
      this.fail(
        waiter,
        this.errors.createFailed(partition, cause, waiter.startedAt, waiter.holder),
      );
    };
    if (this.demandOf(partition) === 0) return;
    if (ticket === undefined) return failOne(waiters.next);
    while (waiters.first && waiters.first.value.ticket < ticket) failOne(waiters.first.value);
  }

  private refuse(waiters: Borrower<T>[], code: Refusal): void {
    for (const waiter of waiters) {
      const partition = waiter.line?.owner;
      if (!partition) continue;
      this.fail(
        waiter,
        this.errors.refusal(partition, code, waiter.holder, this.atCap(waiter.group)),
      );
      this.afterLeaving(partition);
    }
  }

  private withdrawalOf(waiter: Borrower<T>): (reason: unknown) => void {
    return (reason) => waiter.line && this.withdraw([waiter], reason);
  }

  private fail(waiter: Borrower<T>, error: PoolError): void {
    const partition = waiter.line!.owner;
    const now = readClock();
    this.recent.waitedInVain(now, now - waiter.startedAt, this.slots.counters.numActive);
    this.reject(waiter, error);
    this.refused(partition, error);
  }

  private reject(waiter: Borrower<T>, error: unknown): void {
    const partition = waiter.line!.owner;
    this.queue.leave(waiter);
    this.recountQueued(partition);
    waiter.resolve(Promise.reject(error));
  }

  private refused(partition: Partition<T>, error: PoolError): PoolError {
    const { key, counters } = partition;
    counters.refused(readClock(), error.code);
    this.slots.forgetIfEmpty(partition);
    if (this.slots.lacksPermit && !this.isClosed) this.budget!.ask();
    if (error.code !== 'POOL_TIMEOUT')
      this.events.emit('reject', { key, holder: error.holder, error });
    return error;
  }

  private afterLeaving(partition: Partition<T>): void {
    this.supplier.unclaimSurplus(partition);
    this.dispatch(partition);
  }

  /** A plain pool's own line tells how many are queued. */
  private recountQueued(partition: Partition<T>): void {
    if (!this.slots.only) this.queue.recount(partition.waiters, partition.incoming);
  }

  // Returning. Nothing here rejects, and what finishes at once returns `DONE`.

  takeBack(slot: Slot<T>, reason?: DestroyReason, closing?: unknown): Promise<void> {
    const { slots, events } = this;
    const { key, counters } = slot.partition;
    const { borrowedAt, holder, group } = slot.lease!;
    const now = readClock();
    const heldMillis = now - borrowedAt;
    this.recent.held(now, heldMillis, slots.counters.numActive);
    slots.toPreparing(slot);
    counters.leaseEnded();
    if (group) this.queue.groups.addHeld(group, -1);
    if (!reason) {
      const { maxUses } = slots.config;
      counters.returned(now, heldMillis);
      if (events.listeners.return) events.emit('return', { key, holder, heldMillis });
      if ((maxUses > 0 && slot.uses >= maxUses) || now >= slot.expiresAt)
        slots.markRetired(slot, 'expired');
    }
    const done = reason
      ? this.lifecycle.destroy(slot, reason, closing)
      : this.reset(slot, this.runner.steps.return, now);
    if (group && slots.config.maxPerGroup > 0) this.dispatchAll(this.queue.linesOf(group));
    return done;
  }

  retire(slot: Slot<T>, scope: RetireScope): void {
    this.lifecycle.reportUnfit(slot, scope);
  }

  reset(slot: Slot<T>, steps: readonly Step[], now: number): Promise<void> {
    if (steps.length === 0) return this.shelve(slot, undefined, now);
    const outcome = this.runner.run(slot, steps);
    return outcome instanceof Promise
      ? this.shelveLater(slot, outcome)
      : this.shelve(slot, outcome, now);
  }

  /** A method of its own, since a closure costs its function an allocation even where it is unused. */
  private shelveLater(slot: Slot<T>, outcome: Promise<Failure | undefined>): Promise<void> {
    return outcome.then((failure) => this.shelve(slot, failure, readClock()));
  }

  /** Makes an object that has been reset available. Waiters come before `maxIdle`. */
  private shelve(slot: Slot<T>, failure: Failure | undefined, now: number): Promise<void> {
    const { slots, lifecycle } = this;
    const { partition } = slot;
    if (slot.retiredAs || failure) return lifecycle.destroy(slot, slot.retiredAs ?? 'invalid');
    if (this.isClosed) return lifecycle.destroy(slot, 'closed');
    if (slots.isOverCap(partition)) return lifecycle.destroy(slot, 'surplus');
    const demand = this.demandOf(partition);
    slots.setIdleSince(slot, now);
    if (demand > 0 && this.hasNoRival(partition) && this.supplier.isReady(slot, now)) {
      // The short cut for a busy pool, where a dispatch would do this and nothing else.
      this.serve(slot, now);
      return DONE;
    }
    if (partition.idle.size >= partition.maxIdle && demand <= partition.activating.size)
      return lifecycle.destroy(slot, 'surplus');
    slots.toIdle(slot);
    this.onReady?.();
    if (this.queue.size > 0) this.dispatch(partition, now);
    return DONE;
  }

  private hasNoRival({ idle, incoming }: Partition<T>): boolean {
    return idle.size + incoming === 0 && !this.isDispatching && !this.slotQueue.first;
  }

  freed(slot: Slot<T>, replacement: Slot<T> | undefined): void {
    this.supplier.backoff.forget(slot);
    this.budget?.usageChanged();
    if (replacement) this.supplier.create(replacement);
    this.dispatch(slot.partition);
    this.onFreed(slot.partition);
  }

  // Dispatching

  /** How many of the key's waiters could be served now. */
  demandOf(partition: Partition<T>): number {
    return this.isPaused ? 0 : partition.waiters.demand;
  }

  /**
   * Matches waiters with idle objects and free slots. Every change to either ends here, after which
   * no waiter lacks an object on its way unless there is truly none to be had. `now` saves a clock
   * read for a caller that has just made one.
   */
  dispatch(partition: Partition<T>, now?: number): void {
    if (this.isDispatching) return void this.backlog.push(partition);
    this.isDispatching = true;
    try {
      for (let next: Partition<T> | undefined = partition; next; next = this.backlog.pop()) {
        this.lendIdle(next, now);
        this.rank(next);
        this.slots.forgetIfEmpty(next);
        while (
          this.backlog.length === 0 &&
          this.slotQueue.first &&
          this.grantSlot(this.slotQueue.first.owner)
        );
        now = undefined;
      }
    } finally {
      this.isDispatching = false;
    }
  }

  dispatchAll(lines = this.queue.lines.toArray()): void {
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
    this.recountQueued(partition);
    if (this.needsSlot(partition)) this.slotQueue.set(partition.waiters, partition.incoming);
    else this.slotQueue.delete(partition.waiters);
  }

  private needsSlot(partition: Partition<T>): boolean {
    const { backoff } = this.supplier;
    return (
      this.demandOf(partition) > partition.incoming &&
      (partition.size < partition.maxTotal || !!backoff.expendable(partition)) &&
      backoff.mayAttempt(partition)
    );
  }

  /** Returns `false` if the pool is full and nothing can give way. */
  private grantSlot(partition: Partition<T>): boolean {
    const { slots, supplier } = this;
    if (slots.lacksPermit) this.budget!.ask();
    // The ranking is stale if a hook has changed this key during the current dispatch.
    if (
      this.needsSlot(partition) &&
      (slots.hasRoom(partition) || !supplier.cancelHungCreate(partition))
    ) {
      const victim = slots.size === slots.maxTotal ? slots.leastRecentlyUsed() : undefined;
      if (!victim && !slots.hasRoom(partition)) return false;
      supplier.order(partition, victim);
    }
    this.rank(partition);
    return true;
  }

  // Limits

  configure(config: EngineConfig): void {
    const { slots } = this;
    slots.configure(config);
    this.runner.configure(config);
    this.queue.groups.setMaxPerGroup(orInfinity(config.maxPerGroup));
    this.supplier.backoff.maxPauseMillis = config.createBackoffMillis;
    this.shedder.restart(config.targetWaitMillis);
    for (const partition of slots.partitions.values()) this.lifecycle.trim(partition);
    this.lifecycle.trimTotal();
    this.dispatchAll();
  }

  /** Turns the waiters away, and stops making objects. Holders carry on. */
  stopServing(): void {
    const { lines } = this.queue;
    const waiting = lines.toArray();
    this.isClosed = true;
    // No listener may run, and find someone to serve, before the last waiter is gone.
    const waiters = waiting.flatMap((line) =>
      line.toArray().map((each) => [each, line.owner] as const),
    );
    const refusals = waiters.map(([waiter, partition]) => {
      const error = this.errors.closed(waiter.holder);
      this.reject(waiter, error);
      return [partition, error] as const;
    });
    this.shedder.restart(-1);
    this.supplier.backoff.stop();
    this.dispatchAll(waiting);
    for (const [partition, error] of refusals) this.refused(partition, error);
    this.runner.createLimit.giveUp(this.errors.closed());
    for (const slot of this.slots.idle.toArray()) void this.lifecycle.retire(slot, 'closed');
  }

  private isDown(partition: Partition<T>): boolean {
    return partition.counters.numActive === 0 && this.supplier.backoff.isFailing(partition);
  }
}
