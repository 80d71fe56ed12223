import type { FactoryHook } from '../interfaces/pool-events.interface.js';
import { detached } from '../utils/detached.js';
import { createFailedError } from './borrow-errors.js';
import type { Failure, Step } from './hook-runner.js';
import type { Partition } from './partition.js';
import type { PoolEngine } from './pool-engine.js';
import type { PoolEntry } from './pool-entry.js';

/** Brings objects to waiters: makes them, activates and validates them, and hands them over. */
export class Supplier<T extends object> {
  private readonly unchecked: readonly Step[];
  private readonly checked: readonly Step[];
  private readonly checkAfterMillis: number;

  constructor(private readonly engine: PoolEngine<T>) {
    const { testOnBorrow, validateAfterInactivityMillis: window } = engine.config;
    this.unchecked = engine.hooks.plan('activate');
    this.checked = engine.hooks.plan('activate', 'validate');
    this.checkAfterMillis = window >= 0 ? window : testOnBorrow ? 0 : Infinity;
  }

  /** Whether an idle object can be lent as it is. */
  isReady(entry: PoolEntry<T>, now: number): boolean {
    return now < entry.expiresAt && this.stepsFor(entry, now).length === 0;
  }

  /** The hooks that the object must pass before it is lent. */
  private stepsFor(entry: PoolEntry<T>, now: number): readonly Step[] {
    return now - entry.idleSince >= this.checkAfterMillis ? this.checked : this.unchecked;
  }

  /** Has a new object made in a free slot, or in the slot of an idle `victim` once that is gone. */
  order(partition: Partition<T>, victim: PoolEntry<T> | undefined): void {
    const { destroyer, inventory } = this.engine;
    const entry = inventory.reserve(partition, victim);
    inventory.addIncoming(entry, 'creating');
    if (victim) void destroyer.destroy(victim, 'evicted');
    else this.create(entry);
  }

  create(entry: PoolEntry<T>): void {
    const { creator, destroyer } = this.engine;
    // An heir's borrower may have left while the slot was being vacated.
    if (entry.partition.waiters.size === 0) return void destroyer.destroy(entry, 'surplus');
    detached(() => {
      creator.fill(entry).then(
        () => this.created(entry),
        (error: unknown) => this.createFailed(entry, error),
      );
    });
  }

  /** Readies an idle or new object for whoever is first in line when it is done. */
  activate(entry: PoolEntry<T>, now: number): void {
    const { inventory, hooks, lender } = this.engine;
    const { partition } = entry;
    const isNew = entry.state !== 'idle';
    const steps = this.stepsFor(entry, now);
    if (steps.length === 0) return lender.serve(partition.waiters.first!.value, entry, now);

    entry.state = 'preparing';
    inventory.addIncoming(entry, 'activating');
    const outcome = hooks.run(entry, steps);
    if (!(outcome instanceof Promise)) return this.activated(entry, isNew, outcome);
    detached(() => void outcome.then((failure) => this.activated(entry, isNew, failure)));
  }

  /**
   * Stops counting on objects that a borrower gave up waiting for. Their hooks may hang, and the next
   * borrower must not wait behind them. If they do finish, they join the pool as usual.
   */
  writeOffSurplus(partition: Partition<T>): void {
    if (partition.shortfall >= 0) return;
    const stage = partition.activating.size > 0 ? partition.activating : partition.creating;
    this.engine.inventory.writeOff(stage.first!.value);
  }

  private created(entry: PoolEntry<T>): void {
    const { destroyer, dispatcher, inventory, returner } = this.engine;
    const { partition } = entry;
    if (entry.doom === 'invalid') return this.createFailed(entry, entry.causeOfDeath);
    inventory.unlist(entry);
    if (entry.doom) void destroyer.destroy(entry, entry.doom);
    else if (partition.waiters.size > partition.activating.size)
      this.activate(entry, performance.now());
    else void returner.takeBackUnused(entry);
    dispatcher.dispatch(partition);
  }

  private activated(entry: PoolEntry<T>, isNew: boolean, failure: Failure | undefined): void {
    const { destroyer, dispatcher, inventory, lender, returner } = this.engine;
    const { partition } = entry;
    if (failure?.hook === 'validate') partition.counters.count('destroyedByBorrowValidationCount');
    if (isNew && (failure || entry.doom === 'invalid')) {
      const error = failure ? failure.error : entry.causeOfDeath;
      return this.createFailed(entry, error, failure?.hook);
    }
    inventory.unlist(entry);
    if (failure) partition.lastFailure = failure;
    const waiter = partition.waiters.first?.value;
    if (failure || entry.doom) void destroyer.destroy(entry, entry.doom ?? 'invalid');
    else if (waiter) lender.serve(waiter, entry, performance.now());
    else void returner.takeBackUnused(entry);
    dispatcher.dispatch(partition);
  }

  /** Each failure costs one waiter its borrow, so a broken factory is never retried in a loop. */
  private createFailed(entry: PoolEntry<T>, error: unknown, hook: FactoryHook = 'create') {
    const { engine } = this;
    const { partition } = entry;
    const waiter = partition.waiters.first?.value;
    const wasNeeded = partition.isIncoming(entry) && partition.shortfall >= 0;
    partition.lastFailure = { hook, error };
    if (waiter && wasNeeded) {
      // The two limits are equal by default, and the borrower's own is the one it should hear of.
      if (waiter.isOverdue) engine.waitingRoom.timeOut(waiter);
      else
        engine.waitingRoom.reject(
          waiter,
          createFailedError(engine, partition, error, waiter.startedAt),
        );
    }
    void engine.destroyer.destroy(entry, entry.doom ?? 'invalid');
    engine.dispatcher.dispatch(partition);
  }
}
