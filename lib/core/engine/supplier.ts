import type { CreateBackoff } from '../overload/create-backoff.js';
import { detached } from '../utils/detached.js';
import { DONE } from '../utils/promises.js';
import { type FactoryRunner, type Failure, HookTimeoutError, type Step } from './factory-runner.js';
import { deathOf, type ObjectLifecycle } from './object-lifecycle.js';
import type { Partition, Slot, Slots } from './slots.js';

/** Where ready objects go, and who is told of those that never become ready. */
interface Customer<T extends object> {
  readonly backoff: CreateBackoff<T>;
  demandOf(partition: Partition<T>): number;
  /** Lends the object to the next waiter of its key. */
  serve(slot: Slot<T>, now: number): void;
  /** Runs `steps`, and then makes the object available. */
  reset(slot: Slot<T>, steps: readonly Step[], now: number): Promise<void>;
  /** Fails the next waiter of the key, or with a `ticket` all that asked before it. */
  failWaiters(partition: Partition<T>, error: unknown, ticket?: number): void;
  dispatch(partition: Partition<T>): void;
}

/** Looks after objects until they are fit to lend: makes, activates and tests them. */
export class Supplier<T extends object> {
  constructor(
    private readonly slots: Slots<T>,
    private readonly runner: FactoryRunner<T>,
    private readonly lifecycle: ObjectLifecycle<T>,
    private readonly pool: Customer<T>,
  ) {}

  /** Whether an object that is not in use can be lent as it is. */
  isReady(slot: Slot<T>, now: number): boolean {
    return now < slot.expiresAt && this.stepsFor(slot, now).length === 0;
  }

  /** Has a new object made in a free slot, or in the slot of an idle `victim` once that is gone. */
  order(partition: Partition<T>, victim: Slot<T> | undefined): void {
    const slot = this.slots.reserve(partition, 'creating', victim);
    this.pool.backoff.begin(slot, true);
    if (victim) void this.lifecycle.destroy(victim, 'evicted');
    else this.create(slot);
  }

  create(slot: Slot<T>): void {
    const { slots, lifecycle } = this;
    const { partition } = slot;
    // While a victim was being destroyed, the borrower may have left or the cap been lowered.
    const isAboveCap = slots.size > slots.maxTotal || partition.size > partition.maxTotal;
    if (this.pool.demandOf(partition) === 0 || isAboveCap)
      return void lifecycle.destroy(slot, 'surplus');
    detached(() => void lifecycle.create(slot).then((failure) => this.created(slot, failure)));
  }

  /** Makes one object for the idle list, in a slot that the caller has seen to be free. */
  addIdle(partition: Partition<T>, occasion: 'reset' | 'probe', isCancellable: boolean) {
    const { slots, runner } = this;
    const slot = slots.reserve(partition, 'adding');
    this.pool.backoff.begin(slot, isCancellable);
    return detached(async () => {
      const failure = await this.lifecycle.create(slot, runner.steps[occasion]);
      if (!failure) slots.setFailure(partition, undefined);
      await (failure ? this.createFailed(slot, failure) : this.deliver(slot, []));
      return failure;
    });
  }

  /** Readies an idle or new object for whoever is next in line when it is done. */
  activate(slot: Slot<T>, now: number): void {
    const isNew = slot.state !== 'idle';
    const steps = this.stepsFor(slot, now);
    if (steps.length === 0 && !isNew) return this.pool.serve(slot, now);
    this.slots.toActivating(slot);
    const outcome = this.runner.run(slot, steps);
    if (!(outcome instanceof Promise)) return this.activated(slot, isNew, outcome);
    detached(() => void outcome.then((failure) => this.activated(slot, isNew, failure)));
  }

  /** Validates an idle object where it stands, and destroys it if it fails. */
  async test(slot: Slot<T>): Promise<Failure | undefined> {
    const { slots, runner } = this;
    slots.setTesting(slot, true);
    const failure = await runner.run(slot, runner.steps.test);
    const reason =
      slot.retiredAs ?? (failure ? 'invalid' : slots.isOverCap(slot.partition) && 'surplus');
    if (reason) {
      await this.lifecycle.destroy(slot, reason);
    } else {
      slots.setTesting(slot, false);
      this.pool.dispatch(slot.partition);
    }
    return failure ?? (reason ? deathOf(slot) : undefined);
  }

  /**
   * One dead idle object casts doubt on the rest. They are all tested at once, so that a borrower
   * does not pay a time limit for each in turn.
   */
  doubtSiblings(partition: Partition<T>, { error }: Failure): void {
    const checksAfterInactivity = this.slots.config.validateAfterInactivityMillis >= 0;
    if (!checksAfterInactivity && !(error instanceof HookTimeoutError)) return;
    this.slots.doubt(partition);
    for (const slot of partition.idle.toArray()) {
      if (slot.state === 'idle') detached(() => void this.test(slot));
    }
  }

  /**
   * Stops counting on objects that a borrower gave up waiting for. Their hooks may hang, and the next
   * borrower must not wait behind them. If they do finish, they join the pool as usual.
   */
  unclaimSurplus(partition: Partition<T>): void {
    if (partition.incoming <= this.pool.demandOf(partition)) return;
    this.slots.toUnclaimed((partition.activating.first ?? partition.creating.first)!.value);
  }

  /** The hooks that the object must pass before it is lent. */
  private stepsFor(slot: Slot<T>, now: number): readonly Step[] {
    const { steps } = this.runner;
    const { testOnBorrow, validateAfterInactivityMillis: window } = this.slots.config;
    if (window < 0) return testOnBorrow ? steps.testAndLend : steps.lend;
    const activeAt = this.lastActiveAt(slot);
    const isTrusted = now - activeAt < window && activeAt > slot.partition.doubtedAt;
    return isTrusted ? steps.lend : steps.testAndLend;
  }

  private lastActiveAt({ idleSince, object }: Slot<T>): number {
    try {
      return Math.min(idleSince, this.runner.factory.lastActiveAt?.(object) ?? idleSince);
    } catch {
      return -Infinity;
    }
  }

  private created(slot: Slot<T>, failure = deathOf(slot)): void {
    const { partition, retiredAs } = slot;
    if (failure) void this.createFailed(slot, failure);
    else if (retiredAs || this.pool.demandOf(partition) <= partition.activating.size)
      void this.deliver(slot, this.runner.steps.reset);
    else this.activate(slot, performance.now());
  }

  private activated(slot: Slot<T>, isNew: boolean, failure: Failure | undefined): void {
    const { partition } = slot;
    if (failure?.hook === 'validate') partition.counters.count('destroyedByBorrowValidationCount');
    if (isNew && (failure ??= deathOf(slot))) return void this.createFailed(slot, failure);
    if (failure) {
      this.slots.markRetired(slot, 'invalid');
      this.slots.setFailure(partition, failure);
      if (failure.hook === 'validate') this.doubtSiblings(partition, failure);
    }
    void this.deliver(
      slot,
      this.pool.demandOf(partition) > 0 ? undefined : this.runner.steps.reset,
    );
  }

  /** Hands over an object that has been through its hooks: to a waiter, unless it is to be `reset`. */
  private deliver(slot: Slot<T>, reset: readonly Step[] | undefined): Promise<void> {
    const { pool } = this;
    let done = DONE;
    const hung = pool.backoff.succeed(slot);
    this.slots.toPreparing(slot);
    if (slot.retiredAs) done = this.lifecycle.destroy(slot, slot.retiredAs);
    else if (reset) done = pool.reset(slot, reset, performance.now());
    else pool.serve(slot, performance.now());
    for (const other of hung) pool.backoff.cancel(other);
    pool.dispatch(slot.partition);
    return done;
  }

  /** With no back-off each failure costs one waiter its borrow, so no factory is retried in a loop. */
  private createFailed(slot: Slot<T>, failure: Failure): Promise<void> {
    if (slot.state === 'destroyed') return DONE;
    const { slots, pool } = this;
    const { partition } = slot;
    const ticket = pool.backoff.fail(slot, failure.error instanceof HookTimeoutError);
    const wasNeeded = slots.isIncoming(slot) && pool.demandOf(partition) >= partition.incoming;
    slots.setFailure(partition, failure);
    if (ticket !== undefined || wasNeeded) pool.failWaiters(partition, failure.error, ticket);
    const destroyed = this.lifecycle.destroy(slot, slot.retiredAs ?? 'invalid');
    pool.dispatch(partition);
    return destroyed;
  }
}
