import type { CallSite } from '../utils/call-site.js';
import { Deadlines } from '../utils/deadlines.js';
import { AbortWatch } from './abort-watch.js';
import { timeoutError } from './borrow-errors.js';
import type { Partition } from './partition.js';
import type { PoolEngine } from './pool-engine.js';
import { Waiter } from './waiter.js';

/** Keeps the borrowers that wait, and sees each of them out exactly once. */
export class WaitingRoom<T extends object> {
  private nextTicket = 0;
  /** The pool's own limit, which nearly every waiter has. */
  private usual: Deadlines | undefined = undefined;
  private readonly deadlinesByLength = new Map<number, Deadlines>();
  private readonly aborts = new AbortWatch<Waiter<T>>((waiters, reason) =>
    this.withdraw(waiters, reason),
  );

  constructor(private readonly engine: PoolEngine<T>) {}

  enter(partition: Partition<T>, now: number, holder?: string, site?: CallSite): Waiter<T> {
    const waiter = new Waiter(this, partition, this.nextTicket++, now, holder, site);
    waiter.queueLink = partition.waiters.push(waiter);
    partition.counters.addWaiters(1);
    partition.recountQueued();
    return waiter;
  }

  /** Limits the wait. Left until the borrow is known to wait, as it costs a timer or a listener. */
  watch(waiter: Waiter<T>, maxWaitMillis: number, signal: AbortSignal | undefined): void {
    if (signal?.aborted) return this.withdraw([waiter], signal.reason);
    this.deadlinesFor(maxWaitMillis).add(waiter);
    waiter.signal = signal;
    if (signal) this.aborts.add(signal, waiter);
  }

  leave(waiter: Waiter<T>): void {
    waiter.partition.waiters.remove(waiter.queueLink!);
    waiter.queueLink = undefined;
    waiter.partition.counters.addWaiters(-1);
    waiter.partition.recountQueued();
    waiter.deadlines?.cancel(waiter);
    if (waiter.signal) this.aborts.delete(waiter.signal, waiter);
  }

  reject(waiter: Waiter<T>, error: unknown): void {
    this.leave(waiter);
    waiter.reject(error);
  }

  withdrawalOf(waiter: Waiter<T>): (reason: unknown) => void {
    return (reason) => waiter.queueLink && this.withdraw([waiter], reason);
  }

  timeOut(waiter: Waiter<T>): void {
    const { partition, holder } = waiter;
    const error = timeoutError(this.engine, partition, waiter.startedAt);
    partition.counters.count('timedOutCount');
    this.withdraw([waiter], error);
    this.engine.events.emit('timeout', { key: partition.key, holder, error });
  }

  /** Turns away borrowers that gave up. All leave before any dispatch can serve one of them. */
  private withdraw(waiters: Waiter<T>[], error: unknown): void {
    for (const waiter of waiters) this.reject(waiter, error);
    for (const { partition } of waiters) {
      this.engine.supplier.writeOffSurplus(partition);
      this.engine.dispatcher.dispatch(partition);
    }
  }

  private deadlinesFor(millis: number): Deadlines {
    if (millis === this.engine.config.maxWaitMillis)
      return (this.usual ??= new Deadlines(millis, true));
    let deadlines = this.deadlinesByLength.get(millis);
    if (!deadlines) {
      deadlines = new Deadlines(millis, true, () => this.deadlinesByLength.delete(millis));
      this.deadlinesByLength.set(millis, deadlines);
    }
    return deadlines;
  }
}
