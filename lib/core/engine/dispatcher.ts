import type { Partition } from './partition.js';
import type { PoolEngine } from './pool-engine.js';
import type { PoolEntry } from './pool-entry.js';
import { SlotQueue } from './slot-queue.js';

/**
 * Matches waiters with idle objects and free slots. Every change to either ends in `dispatch`, after
 * which no waiter lacks an object on its way unless there is truly none to be had.
 */
export class Dispatcher<T extends object> {
  private readonly slotQueue = new SlotQueue<Partition<T>>();
  /** Changes that hooks and listeners made during a dispatch. Handling them in it would recurse. */
  private readonly backlog: Partition<T>[] = [];
  private busy = false;

  constructor(private readonly engine: PoolEngine<T>) {}

  /** `now` saves a clock read for a caller that has just made one. */
  dispatch(partition: Partition<T>, now?: number): void {
    if (this.busy) return void this.backlog.push(partition);
    this.busy = true;
    try {
      for (let next: Partition<T> | undefined = partition; next; next = this.backlog.pop()) {
        this.lendIdle(next, now);
        this.rank(next);
        this.grantSlots();
        this.engine.inventory.forgetIfEmpty(next);
        now = undefined;
      }
    } finally {
      this.busy = false;
    }
  }

  /**
   * The short cut for a busy pool. Gives an object that has come back straight to the first waiter, and
   * returns `true`, if a dispatch would do that and nothing else.
   */
  handOver(entry: PoolEntry<T>, now: number): boolean {
    const { lender, supplier } = this.engine;
    const { waiters, idle, incoming } = entry.partition;
    if (!waiters.first || idle.size + incoming > 0 || this.busy || this.slotQueue.first)
      return false;
    entry.idleSince = now;
    if (!supplier.isReady(entry, now)) return false;
    lender.serve(waiters.first.value, entry, now);
    return true;
  }

  /** A returned object is not made to wait for a create that is under way. */
  private lendIdle(partition: Partition<T>, now: number | undefined): void {
    const { inventory, supplier, destroyer } = this.engine;
    while (partition.idle.size > 0 && partition.waiters.size > partition.activating.size) {
      const entry = inventory.nextIdle(partition);
      if (!entry) return;
      now ??= performance.now();
      if (now >= entry.expiresAt) void destroyer.destroy(entry, 'expired');
      else if (this.isOutranked(partition)) this.grantSlot(this.slotQueue.first!);
      else supplier.activate(entry, now);
      now = undefined;
    }
  }

  /** Whether an older waiter of another key needs the slot more than this key needs its object. */
  private isOutranked(partition: Partition<T>): boolean {
    const rival = this.slotQueue.first;
    if (!rival || rival === partition) return false;
    return rival.slotTicket < partition.waiters.at(partition.activating.size)!.ticket;
  }

  /** Queues a key for a slot if it needs a new object and its own cap allows one. */
  private rank(partition: Partition<T>): void {
    if (partition.size < partition.maxTotal && partition.shortfall > 0) {
      this.slotQueue.set(partition, partition.waiters.at(partition.incoming)!.ticket);
    } else {
      this.slotQueue.delete(partition);
    }
  }

  private grantSlots(): void {
    while (this.slotQueue.first && this.grantSlot(this.slotQueue.first));
  }

  /** Returns `false` if the pool is full and nothing idle can give way. */
  private grantSlot(partition: Partition<T>): boolean {
    const { inventory, supplier } = this.engine;
    // The ranking is stale if a hook has changed this key during the current dispatch.
    if (partition.shortfall > 0 && partition.size < partition.maxTotal) {
      const isFull = inventory.size >= inventory.maxTotal;
      const victim = isFull ? inventory.leastRecentlyUsed() : undefined;
      if (isFull && !victim) return false;
      supplier.order(partition, victim);
    }
    this.rank(partition);
    return true;
  }
}
