import type {
  KeyedCreateContext,
  RetireScope,
} from '../interfaces/pooled-object-factory.interface.js';
import { detached } from '../utils/detached.js';
import { noop } from '../utils/promises.js';
import { describeValue } from '../utils/text.js';
import { closedError, createFailedError } from './borrow-errors.js';
import type { Step } from './hook-runner.js';
import type { Partition } from './partition.js';
import type { PoolEngine } from './pool-engine.js';
import type { PoolEntry } from './pool-entry.js';
import { TimeLimit } from './time-limit.js';

/** Objects made together would otherwise all retire together. */
const LIFETIME_JITTER = 0.25;

/** Fills reserved slots with new objects. */
export class Creator<T extends object> {
  readonly limit: TimeLimit;
  private readonly onCreate: readonly Step[];
  /** Guards against a factory that hands out one object twice, which would lend it twice. */
  private readonly alive = new WeakSet<T>();

  constructor(private readonly engine: PoolEngine<T>) {
    this.limit = new TimeLimit(engine.config.createTimeoutMillis, 'createTimeoutMillis');
    this.onCreate = engine.hooks.plan(engine.config.testOnCreate && 'validate');
  }

  /** Makes the entry's object. If this rejects, the caller must destroy the entry. */
  async fill(entry: PoolEntry<T>): Promise<void> {
    const { events, hooks } = this.engine;
    const { key, counters } = entry.partition;
    const startedAt = performance.now();
    if (!entry.partition.lastFailure) entry.partition.lastProgressAt = startedAt;
    try {
      this.adopt(entry, await this.callFactory(entry), startedAt);
    } catch (error) {
      if (this.engine.closed) throw error;
      counters.count('createFailedCount');
      events.emit('factoryError', { key, hook: 'create', error });
      throw error;
    }
    const failure = await hooks.run(entry, this.onCreate);
    if (failure) throw failure.error;
    if (entry.doom === 'invalid') throw entry.causeOfDeath;
  }

  /** Makes one object for the idle list, in a slot that the caller has seen to be free. */
  addIdle(partition: Partition<T>, steps: readonly Step[]): Promise<void> {
    const entry = this.engine.inventory.reserve(partition);
    return detached(() => this.fillIdle(entry, steps));
  }

  /** The object may be made again by a factory that recycles its objects. */
  forget(object: T): void {
    this.alive.delete(object);
  }

  private async fillIdle(entry: PoolEntry<T>, steps: readonly Step[]): Promise<void> {
    const { engine } = this;
    const { partition } = entry;
    const startedAt = performance.now();
    partition.adding++;
    try {
      await this.fill(entry);
      const failure = await engine.hooks.run(entry, steps);
      if (failure) throw failure.error;
    } catch (error) {
      partition.adding--;
      partition.lastFailure = { hook: 'create', error };
      await engine.destroyer.destroy(entry, 'invalid');
      throw engine.closed
        ? closedError(engine)
        : createFailedError(engine, partition, error, startedAt);
    }
    partition.adding--;
    partition.lastFailure = undefined;
    await engine.returner.shelve(entry, performance.now());
  }

  private callFactory(entry: PoolEntry<T>): Promise<T> {
    const { factory, destroyer } = this.engine;
    const { key } = entry.partition;
    const controller = new AbortController();
    const context = {
      ...(key === undefined ? {} : { key }),
      signal: controller.signal,
      invalidate: (cause?: unknown) => destroyer.reportDeath(entry, cause),
      retire: (scope: RetireScope = 'object') =>
        void (scope === 'all' ? this.engine.clear(key, true) : destroyer.retire(entry, 'invalid')),
    };
    const creation = Promise.resolve(factory.create(context as KeyedCreateContext));
    return this.limit.race('create', creation, (error) => {
      controller.abort(error);
      creation.then((late) => this.destroyLate(late, entry.partition), noop);
    });
  }

  private adopt(entry: PoolEntry<T>, object: T, startedAt: number): void {
    const { maxLifetimeMillis } = this.engine.config;
    const { key, counters } = entry.partition;
    if (Object(object) !== object) {
      throw new TypeError(`create() must return an object, but returned ${describeValue(object)}`);
    }
    if (this.alive.has(object))
      throw new TypeError('create() returned an object already in the pool');
    const now = performance.now();
    this.alive.add(object);
    entry.object = object;
    entry.state = 'preparing';
    entry.idleSince = now;
    if (maxLifetimeMillis > 0) {
      entry.expiresAt = now + maxLifetimeMillis * (1 - Math.random() * LIFETIME_JITTER);
    }
    counters.count('createdCount');
    this.engine.events.emit('create', { key, createMillis: now - startedAt });
  }

  private destroyLate(object: T, partition: Partition<T>): void {
    if (Object(object) !== object || this.alive.has(object)) return;
    partition.counters.count('createdCount');
    void this.engine.destroyer.destroySlotless(object, partition);
  }
}
