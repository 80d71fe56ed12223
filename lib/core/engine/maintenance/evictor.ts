import { isThenable, noop } from '../../utils/promises.js';
import type { Pool } from '../pool.js';
import type { Slot } from '../slots.js';

/** Looks over the idle objects, and destroys those that are too old, unwanted or broken. */
export class Evictor<T extends object> {
  /** Runs that look at only some objects carry on from each other until a pass is complete. */
  private examined = new WeakSet<Slot<T>>();

  constructor(
    private readonly pool: Pick<Pool<T>, 'slots' | 'lifecycle' | 'supplier' | 'events'>,
  ) {}

  async run(): Promise<void> {
    const { slots, lifecycle, supplier } = this.pool;
    const now = performance.now();
    const expired = slots.idle.toArray(Infinity, (slot) => now >= slot.expiresAt);
    const destroys = expired.map((slot) => lifecycle.retire(slot, 'expired'));

    for (const slot of this.nextCandidates()) {
      if (slot.state !== 'idle') continue;
      const { partition } = slot;
      if (this.shouldEvict(slot)) {
        partition.counters.count('destroyedByEvictorCount');
        destroys.push(lifecycle.destroy(slot, 'evicted'));
      } else if (slots.config.testWhileIdle && slot.state === 'idle') {
        const failure = await supplier.test(slot);
        if (!failure) continue;
        partition.counters.count('destroyedByEvictorCount');
        supplier.doubtSiblings(partition, failure);
      }
    }
    await Promise.all(destroys);
  }

  private nextCandidates(): Slot<T>[] {
    const idle = this.pool.slots.idle.toArray();
    const tests = this.pool.slots.config.numTestsPerEvictionRun;
    const count = tests >= 0 ? tests : Math.ceil(idle.length / -tests);
    if (count >= idle.length) return idle;

    const unseen = idle.filter((slot) => !this.examined.has(slot)).slice(0, count);
    const again = idle.filter((slot) => this.examined.has(slot)).slice(0, count - unseen.length);
    if (again.length > 0) this.examined = new WeakSet(again);
    else for (const slot of unseen) this.examined.add(slot);
    return [...unseen, ...again];
  }

  private shouldEvict(slot: Slot<T>): boolean {
    const { config } = this.pool.slots;
    const { key, idle, minIdle } = slot.partition;
    const { minEvictableIdleTimeMillis, softMinEvictableIdleTimeMillis } = config;
    try {
      const idleMillis = performance.now() - slot.idleSince;
      const verdict = config.evictionPolicy(
        { object: slot.object, key, idleMillis, numIdle: idle.size },
        { minEvictableIdleTimeMillis, softMinEvictableIdleTimeMillis, minIdle },
      );
      if (isThenable(verdict)) {
        verdict.then(undefined, noop);
        throw new TypeError('evictionPolicy must return a boolean, not a promise');
      }
      // The policy is the user's code, and may have borrowed the very object it was asked about.
      return verdict && slot.state === 'idle';
    } catch (error) {
      this.pool.events.emit('factoryError', { key, hook: 'evictionPolicy', error });
      return false;
    }
  }
}
