import type { DestroyReason } from '../interfaces/pooled-object-factory.interface.js';
import { detached } from '../utils/detached.js';
import { DONE, isThenable, noop } from '../utils/promises.js';
import type { Partition } from './partition.js';
import type { PoolEngine } from './pool-engine.js';
import type { PoolEntry } from './pool-entry.js';
import { TimeLimit } from './time-limit.js';

/** The only way out of the pool, for an object and for its slot. Nothing here rejects. */
export class Destroyer<T extends object> {
  private readonly limit: TimeLimit;

  constructor(private readonly engine: PoolEngine<T>) {
    this.limit = new TimeLimit(engine.config.hookTimeoutMillis, 'hookTimeoutMillis');
  }

  /**
   * Destroys an entry that no hook or holder is using, and then frees its slot.
   * `closing` is the result of the object's own close method, which may finish first.
   */
  destroy(entry: PoolEntry<T>, reason: DestroyReason, closing?: unknown): Promise<void> {
    if (entry.state === 'destroyed') return DONE;
    const hasObject = entry.state !== 'creating';
    entry.state = 'destroyed';
    this.engine.inventory.unlist(entry);
    if (hasObject) return detached(() => this.disposeAndFree(entry, reason, closing));
    this.free(entry);
    return DONE;
  }

  /** Destroys an idle entry now, and a busy one when its hook or holder is done with it. */
  retire(entry: PoolEntry<T>, reason: DestroyReason): Promise<void> {
    if (entry.state === 'idle') return this.destroy(entry, reason);
    entry.doom ??= reason;
    return DONE;
  }

  reportDeath(entry: PoolEntry<T>, cause: unknown): void {
    if (entry.state === 'destroyed') return;
    entry.causeOfDeath ??= cause ?? new Error('The object reported its own death');
    if (entry.lease) void entry.lease.revoke('invalid');
    else void this.retire(entry, 'invalid');
  }

  /** Destroys an object that arrived after its slot was given up. */
  async destroySlotless(object: T, partition: Partition<T>): Promise<void> {
    const { closed, closer, inventory } = this.engine;
    inventory.slotless++;
    await this.dispose(object, partition, closed ? 'closed' : 'invalid');
    inventory.slotless--;
    closer.finishIfEmpty();
  }

  private async dispose(
    object: T,
    partition: Partition<T>,
    reason: DestroyReason,
    cause?: unknown,
  ) {
    const { factory, events } = this.engine;
    const { key } = partition;
    try {
      const result = factory.destroy?.(object, reason);
      // Awaited even when synchronous, so that a run of destroys cannot recurse through dispatch.
      await (isThenable(result) ? this.limit.race('destroy', result) : DONE);
    } catch (error) {
      await DONE;
      events.emit('factoryError', { key, hook: 'destroy', error });
    }
    partition.counters.count('destroyedCount');
    events.emit('destroy', { key, reason, cause });
  }

  private async disposeAndFree(entry: PoolEntry<T>, reason: DestroyReason, closing: unknown) {
    if (isThenable(closing)) await this.limit.race('close', closing).catch(noop);
    await this.dispose(entry.object, entry.partition, reason, entry.causeOfDeath);
    this.engine.creator.forget(entry.object);
    this.free(entry);
  }

  private free(entry: PoolEntry<T>): void {
    const { inventory, dispatcher, supplier, topUp, closer } = this.engine;
    const { heir, partition } = entry;
    inventory.free(entry);
    // The object's listeners keep this entry alive, and would keep a whole line of heirs with it.
    entry.heir = undefined;
    if (heir) supplier.create(heir);
    dispatcher.dispatch(partition);
    topUp.request(partition);
    closer.finishIfEmpty();
  }
}
