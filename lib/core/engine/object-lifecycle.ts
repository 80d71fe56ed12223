import type { DestroyReason, RetireScope } from '../interfaces/pooled-object-factory.interface.js';
import { detached } from '../utils/detached.js';
import { DONE } from '../utils/promises.js';
import { describeValue } from '../utils/text.js';
import type { PoolEmitter } from './events.js';
import type { FactoryRunner } from './factory-runner.js';
import type { Partition, Slot, Slots } from './slots.js';

interface LifecycleListener<T extends object> {
  readonly isClosed: boolean;
  /** `replacement` was waiting for the slot, and now needs its object. */
  freed(slot: Slot<T>, replacement: Slot<T> | undefined): void;
}

/** The only way into the pool for an object, and the only way out for it and its slot. */
export class ObjectLifecycle<T extends object> {
  /** Hears that no slot and no object is left. */
  onEmpty: (() => void) | undefined = undefined;
  /** Guards against a factory that hands out one object twice, which would lend it twice. */
  readonly alive = new WeakSet<T>();
  private readonly creates = new Map<Slot<T>, AbortController>();
  /** Objects being destroyed that arrived after their slot was given up. */
  private slotless = 0;

  constructor(
    private readonly slots: Slots<T>,
    private readonly runner: FactoryRunner<T>,
    private readonly events: PoolEmitter,
    private readonly pool: LifecycleListener<T>,
  ) {}

  /** Makes the slot's object. If this rejects, the caller must destroy the slot. */
  async create(slot: Slot<T>): Promise<void> {
    const { runner } = this;
    const { key, counters, lastFailure } = slot.partition;
    const startedAt = performance.now();
    this.slots.toCreating(slot);
    if (!lastFailure) counters.progressed(startedAt);
    try {
      this.adopt(slot, await this.callFactory(slot), startedAt);
    } catch (error) {
      if (this.pool.isClosed) throw error;
      counters.count('createFailedCount');
      this.events.emit('factoryError', { key, hook: 'create', error });
      throw error;
    } finally {
      this.creates.delete(slot);
    }
    const failure = await runner.run(slot, runner.steps.create);
    if (failure) throw failure.error;
    if (slot.retiredAs === 'invalid') throw slot.causeOfDeath;
  }

  /** Frees the slot of a create that is under way. What that yields later is destroyed. */
  cancelCreate(slot: Slot<T>, error: Error): void {
    const controller = this.creates.get(slot);
    detached(() => controller?.abort(error));
    void this.destroy(slot, 'invalid');
  }

  /** Destroys an object that no hook or holder is using, and then frees its slot. Never rejects. */
  destroy(slot: Slot<T>, reason: DestroyReason, closing?: unknown): Promise<void> {
    if (slot.state === 'destroyed') return DONE;
    const hasObject = slot.state !== 'reserved' && slot.state !== 'creating';
    this.slots.toDestroyed(slot);
    if (hasObject) return detached(() => this.destroyAndFree(slot, reason, closing));
    this.free(slot);
    return DONE;
  }

  /** Destroys an idle object now, and a busy one when its hook or holder is done with it. */
  retire(slot: Slot<T>, reason: DestroyReason): Promise<void> {
    if (slot.state === 'idle') return this.destroy(slot, reason);
    this.slots.markRetired(slot, reason);
    return DONE;
  }

  /** Retires the idle objects of one key or of all, and with `includeBusy` the others too. */
  async clear(key: string | undefined, includeBusy: boolean): Promise<void> {
    const slots = includeBusy ? [...this.slots.all] : this.slots.idle.toArray();
    const chosen = slots.filter(({ partition }) => key === undefined || partition.key === key);
    await Promise.all(chosen.map((slot) => this.retire(slot, 'cleared')));
  }

  /** Destroys the idle objects that a key's lowered limits have no room for, oldest first. */
  trim(partition: Partition<T>): void {
    for (const slot of partition.idle.toArray()) {
      const { size, leaving, maxTotal, idle, maxIdle } = partition;
      if (size - leaving <= maxTotal && idle.size <= maxIdle) return;
      if (slot.state === 'idle') void this.destroy(slot, 'surplus');
    }
  }

  trimTotal(): void {
    for (let slot; this.slots.excess > 0 && (slot = this.slots.leastRecentlyUsed());)
      void this.destroy(slot, 'surplus');
  }

  /** The factory, or a holder, has found an object unfit. */
  reportUnfit(slot: Slot<T>, scope: RetireScope): void {
    // Each old sibling will meet the same error, which says nothing about the objects made since.
    if (slot.state === 'destroyed' || slot.retiredAs === 'cleared') return;
    if (slot.uses === 0) this.slots.markDead(slot, new Error('The factory retired a new object'));
    if (slot.uses === 0 || scope !== 'all') void this.retire(slot, 'invalid');
    if (scope === 'all') void this.clear(slot.partition.key, true);
  }

  reportIfEmpty(): void {
    if (this.slots.all.size === 0 && this.slotless === 0) this.onEmpty?.();
  }

  private reportDeath(slot: Slot<T>, cause: unknown): void {
    if (slot.state === 'destroyed') return;
    this.slots.markDead(slot, cause ?? new Error('The object reported its own death'));
    this.slots.doubt(slot.partition);
    void (slot.lease?.isOpen ? slot.lease.revoke('died') : this.retire(slot, 'invalid'));
  }

  private async callFactory(slot: Slot<T>): Promise<T> {
    const { key } = slot.partition;
    const controller = new AbortController();
    this.creates.set(slot, controller);
    const context = {
      ...(key === undefined ? {} : { key }),
      invalidate: (cause?: unknown) => this.reportDeath(slot, cause),
      retire: (scope: RetireScope = 'object') => this.reportUnfit(slot, scope),
    };
    const onLate = (object: T) => void this.destroyLate(object, slot.partition);
    return this.runner.create(context, controller, onLate);
  }

  private adopt(slot: Slot<T>, object: T, startedAt: number): void {
    const { key, counters } = slot.partition;
    if (slot.state === 'destroyed') {
      void this.destroyLate(object, slot.partition);
      throw this.creates.get(slot)!.signal.reason;
    }
    if (Object(object) !== object) {
      throw new TypeError(`create() must return an object, but returned ${describeValue(object)}`);
    }
    if (this.alive.has(object))
      throw new TypeError('create() returned an object already in the pool');
    const now = performance.now();
    this.alive.add(object);
    this.slots.fill(slot, object, now);
    counters.count('createdCount');
    this.events.emit('create', { key, createMillis: now - startedAt });
  }

  private async destroyAndFree(slot: Slot<T>, reason: DestroyReason, closing: unknown) {
    const { key, counters } = slot.partition;
    await this.runner.destroy(slot.object, key, reason, closing);
    counters.count('destroyedCount');
    this.events.emit('destroy', { key, reason, cause: slot.causeOfDeath });
    // A factory that recycles its objects may make this one again.
    this.alive.delete(slot.object);
    this.free(slot);
  }

  private async destroyLate(object: T, { key, counters }: Partition<T>): Promise<void> {
    if (Object(object) !== object || this.alive.has(object)) return;
    const reason = this.pool.isClosed ? 'closed' : 'invalid';
    counters.count('createdCount');
    this.slotless++;
    await this.runner.destroy(object, key, reason);
    counters.count('destroyedCount');
    this.events.emit('destroy', { key, reason, cause: undefined });
    this.slotless--;
    this.reportIfEmpty();
  }

  private free(slot: Slot<T>): void {
    this.pool.freed(slot, this.slots.free(slot));
    this.reportIfEmpty();
  }
}
