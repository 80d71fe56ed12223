import { orInfinity } from '../config/value-types.js';
import { DONE } from '../utils/promises.js';
import type { Failure, Step } from './hook-runner.js';
import type { PoolEngine } from './pool-engine.js';
import type { PoolEntry } from './pool-entry.js';

/** The way back to the idle list. Nothing here rejects, and what finishes at once returns `DONE`. */
export class Returner<T extends object> {
  readonly reset: readonly Step[];
  private readonly onReturn: readonly Step[];
  private readonly maxUses: number;

  constructor(private readonly engine: PoolEngine<T>) {
    this.reset = engine.hooks.plan('passivate');
    this.onReturn = engine.hooks.plan(engine.config.testOnReturn && 'validate', 'passivate');
    this.maxUses = orInfinity(engine.config.maxUses);
  }

  takeBack(entry: PoolEntry<T>, now: number): Promise<void> {
    if (entry.uses >= this.maxUses || now >= entry.expiresAt) entry.doom ??= 'expired';
    return this.prepare(entry, this.onReturn, now);
  }

  /** Takes an object that was readied for a borrower who no longer needs it. */
  takeBackUnused(entry: PoolEntry<T>): Promise<void> {
    return this.prepare(entry, this.reset, performance.now());
  }

  /** Makes a passivated object available. Waiters come before `maxIdle`. */
  shelve(entry: PoolEntry<T>, now: number): Promise<void> {
    const { destroyer, dispatcher, inventory } = this.engine;
    const { partition } = entry;
    if (entry.doom) return destroyer.destroy(entry, entry.doom);
    if (this.engine.closed) return destroyer.destroy(entry, 'closed');
    if (dispatcher.handOver(entry, now)) return DONE;
    if (
      partition.idle.size >= partition.maxIdle &&
      partition.waiters.size <= partition.activating.size
    ) {
      return destroyer.destroy(entry, 'surplus');
    }
    inventory.addIdle(entry, now);
    if (inventory.counters.numWaiters > 0) dispatcher.dispatch(partition, now);
    return DONE;
  }

  private prepare(entry: PoolEntry<T>, steps: readonly Step[], now: number): Promise<void> {
    const outcome = this.engine.hooks.run(entry, steps);
    if (!(outcome instanceof Promise)) return this.prepared(entry, outcome, now);
    return this.preparedLater(entry, outcome);
  }

  /** A method of its own, since a closure costs its function an allocation even where it is unused. */
  private preparedLater(entry: PoolEntry<T>, outcome: Promise<Failure | undefined>): Promise<void> {
    return outcome.then((failure) => this.prepared(entry, failure, performance.now()));
  }

  private prepared(entry: PoolEntry<T>, failure: Failure | undefined, now: number): Promise<void> {
    if (failure) entry.doom ??= 'invalid';
    return this.shelve(entry, now);
  }
}
