import type { DestroyReason, RetireScope } from '../interfaces/pooled-object-factory.interface.js';
import { detached } from '../utils/detached.js';
import { DONE } from '../utils/promises.js';
import { describeValue } from '../utils/text.js';
import type { PoolEmitter } from './events.js';
import type { FactoryRunner, Failure, Step } from './factory-runner.js';
import type { Partition, Slot, Slots } from './slots.js';

interface LifecycleOwner<T extends object> {
  readonly isClosed: boolean;
  readonly events: PoolEmitter;
  /** `replacement` was waiting for the slot, and now needs its object. */
  freed(slot: Slot<T>, replacement: Slot<T> | undefined): void;
}

/** The only way into the pool for an object, and the only way out for it and its slot. */
export class ObjectLifecycle<T extends object> {
  /** Guards against a factory that hands out one object twice, which would lend it twice. */
  readonly alive = new WeakSet<T>();
  /** The destroys of objects that arrived after their slot was given up. */
  readonly late = new Set<Promise<unknown>>();
  private readonly cancels = new Map<Slot<T>, (error: unknown) => void>();

  constructor(
    private readonly slots: Slots<T>,
    private readonly runner: FactoryRunner<T>,
    private readonly pool: LifecycleOwner<T>,
  ) {}

  /** Makes the slot's object, and runs `steps`. After a failure, the caller must destroy the slot. */
  async create(slot: Slot<T>, steps: readonly Step[] = []): Promise<Failure | undefined> {
    const { key, counters, lastFailure } = slot.partition;
    const startedAt = performance.now();
    if (!lastFailure) counters.progressed(startedAt);
    const { result, cancel } = this.runner.create(key, {
      invalidate: (cause) => this.reportDeath(slot, cause),
      retire: (scope = 'object') => this.reportUnfit(slot, scope),
      onLate: (object) => this.destroyLate(object, slot.partition),
    });
    // Not sooner, or what the factory does to the pool could cancel a create that cannot yet be told.
    this.slots.toCreating(slot);
    this.cancels.set(slot, cancel);
    try {
      this.adopt(slot, await result, startedAt);
    } catch (error) {
      if (this.pool.isClosed) return { hook: 'create', error };
      counters.count('createFailedCount');
      return this.runner.threw(slot, 'create', error);
    } finally {
      this.cancels.delete(slot);
    }
    const atBirth = (await this.runner.run(slot, this.runner.steps.create)) ?? deathOf(slot);
    const failure = atBirth ?? (await this.runner.run(slot, steps));
    return failure && { ...failure, hook: 'create' };
  }

  /** Frees the slot of a create that is under way. What that yields later is destroyed. */
  cancelCreate(slot: Slot<T>, error: Error): void {
    this.slots.markRetired(slot, 'invalid', error);
    detached(() => this.cancels.get(slot)?.(error));
    void this.destroy(slot, 'invalid');
  }

  /** Destroys an object that no hook or holder is using, and then frees its slot. Never rejects. */
  destroy(slot: Slot<T>, reason: DestroyReason, closing?: unknown): Promise<void> {
    if (slot.state === 'destroyed') return DONE;
    const hasObject = slot.state !== 'reserved' && slot.state !== 'creating';
    this.slots.toDestroyed(slot);
    if (hasObject)
      return detached(() => this.dispose(slot, reason, () => this.free(slot), closing));
    this.free(slot);
    return DONE;
  }

  /** Destroys an idle object now, and a busy one when its hook or holder is done with it. */
  retire(slot: Slot<T>, reason: DestroyReason, causeOfDeath?: unknown): Promise<void> {
    this.slots.markRetired(slot, reason, causeOfDeath);
    return slot.state === 'idle' ? this.destroy(slot, reason) : DONE;
  }

  /** Retires the idle objects of one key or of all, and with `includeBusy` the others too. */
  async clear(key: string | undefined, includeBusy: boolean): Promise<void> {
    const slots = includeBusy ? [...this.slots.all] : this.slots.idle.toArray();
    const chosen = slots.filter(({ partition }) => key === undefined || partition.key === key);
    await Promise.all(chosen.map((slot) => this.retire(slot, 'cleared')));
  }

  /** Destroys the idle objects that a key's limits or the total have no room for, oldest first. */
  trim(): void {
    for (const partition of this.slots.partitions.values()) {
      for (const slot of partition.idle.toArray()) {
        const { size, leaving, maxTotal, idle, maxIdle } = partition;
        if (size - leaving <= maxTotal && idle.size <= maxIdle) break;
        if (slot.state === 'idle') void this.destroy(slot, 'surplus');
      }
    }
    this.trimTotal();
  }

  trimTotal(): void {
    for (let slot; this.slots.excess > 0 && (slot = this.slots.leastRecentlyUsed());)
      void this.destroy(slot, 'surplus');
  }

  /** The factory, or a holder, has found an object unfit. */
  reportUnfit(slot: Slot<T>, scope: RetireScope): void {
    // Each old sibling will meet the same error, which says nothing about the objects made since.
    if (slot.state === 'destroyed' || slot.retiredAs === 'cleared') return;
    const cause = slot.uses === 0 ? new Error('The factory retired a new object') : undefined;
    if (cause || scope !== 'all') void this.retire(slot, 'invalid', cause);
    if (scope === 'all') void this.clear(slot.partition.key, true);
  }

  private reportDeath(slot: Slot<T>, cause: unknown): void {
    if (slot.state === 'destroyed') return;
    this.slots.doubt(slot.partition);
    void this.retire(slot, 'invalid', cause ?? new Error('The object reported its own death'));
    void slot.lease?.revoke('died');
  }

  private adopt(slot: Slot<T>, object: T, startedAt: number): void {
    const { key, counters } = slot.partition;
    if (slot.state === 'destroyed') throw slot.causeOfDeath;
    if (Object(object) !== object)
      throw new TypeError(`create() must return an object, but returned ${describeValue(object)}`);
    if (this.alive.has(object))
      throw new TypeError('create() returned an object already in the pool');
    const now = performance.now();
    this.alive.add(object);
    this.slots.fill(slot, object, now);
    counters.count('createdCount');
    this.pool.events.emit('create', { key, createMillis: now - startedAt });
  }

  private free(slot: Slot<T>): void {
    // A factory that recycles its objects may make this one again.
    this.alive.delete(slot.object);
    this.pool.freed(slot, this.slots.free(slot));
  }

  private destroyLate(object: T, partition: Partition<T>): void {
    if (Object(object) !== object || this.alive.has(object)) return;
    const reason = this.pool.isClosed ? 'closed' : 'invalid';
    partition.counters.count('createdCount');
    // It is listed before its hook runs, since the hook may close the pool.
    const dispose = () => this.dispose({ object, partition }, reason, () => this.late.delete(done));
    const done: Promise<void> = DONE.then(dispose);
    this.late.add(done);
  }

  private async dispose(
    slot: Pick<Slot<T>, 'object' | 'partition'> & { causeOfDeath?: unknown },
    reason: DestroyReason,
    then: () => void,
    closing?: unknown,
  ): Promise<void> {
    const { key, counters } = slot.partition;
    await this.runner.destroy(slot.object, key, reason, closing);
    counters.count('destroyedCount');
    this.pool.events.emit('destroy', { key, reason, cause: slot.causeOfDeath });
    then();
  }
}

/** An object can pass its hooks and yet have died, or been found unfit, in the meantime. */
export function deathOf<T extends object>({
  retiredAs,
  causeOfDeath,
}: Slot<T>): Failure | undefined {
  return retiredAs === 'invalid' ? { hook: 'create', error: causeOfDeath } : undefined;
}
