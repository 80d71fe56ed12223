import { isThenable, noop } from '../utils/promises.js';
import type { Step } from './hook-runner.js';
import type { PoolEngine } from './pool-engine.js';
import type { PoolEntry } from './pool-entry.js';

/** Looks over the idle objects, and destroys those that are too old, unwanted or broken. */
export class Evictor<T extends object> {
  readonly idleTest: readonly Step[];
  /** Runs that look at only some objects carry on from each other until a pass is complete. */
  private pass = 1;

  constructor(private readonly engine: PoolEngine<T>) {
    this.idleTest = engine.factory.validate
      ? engine.hooks.plan('activate', 'validate', 'passivate')
      : [];
  }

  async run(): Promise<void> {
    const { config, destroyer, inventory } = this.engine;
    const now = performance.now();
    const expired = inventory.idle.toArray().filter((entry) => now >= entry.expiresAt);
    const destroys = expired.map((entry) => destroyer.retire(entry, 'expired'));

    for (const entry of this.nextCandidates()) {
      if (entry.state !== 'idle') continue;
      if (this.shouldEvict(entry)) {
        entry.partition.counters.count('destroyedByEvictorCount');
        destroys.push(destroyer.destroy(entry, 'evicted'));
      } else if (config.testWhileIdle && entry.state === 'idle' && !(await this.test(entry))) {
        entry.partition.counters.count('destroyedByEvictorCount');
      }
    }
    await Promise.all(destroys);
  }

  /** Validates an idle object where it stands, and destroys it if it fails. */
  async test(entry: PoolEntry<T>): Promise<boolean> {
    const { destroyer, dispatcher, hooks } = this.engine;
    entry.state = 'testing';
    const failure = await hooks.run(entry, this.idleTest);
    const doom = entry.doom ?? (failure && 'invalid');
    if (doom) {
      await destroyer.destroy(entry, doom);
    } else {
      entry.state = 'idle';
      dispatcher.dispatch(entry.partition);
    }
    return doom !== 'invalid';
  }

  private nextCandidates(): PoolEntry<T>[] {
    const idle = this.engine.inventory.idle.toArray();
    const tests = this.engine.config.numTestsPerEvictionRun;
    const budget = tests >= 0 ? tests : Math.ceil(idle.length / -tests);
    if (budget >= idle.length) return idle;

    const unseen = idle.filter((entry) => entry.examinedInPass < this.pass).slice(0, budget);
    const again = idle
      .filter((entry) => entry.examinedInPass === this.pass)
      .slice(0, budget - unseen.length);
    for (const entry of unseen) entry.examinedInPass = this.pass;
    if (again.length > 0) this.pass++;
    for (const entry of again) entry.examinedInPass = this.pass;
    return [...unseen, ...again];
  }

  private shouldEvict(entry: PoolEntry<T>): boolean {
    const { config, events } = this.engine;
    const { key, idle, minIdle } = entry.partition;
    const { minEvictableIdleTimeMillis, softMinEvictableIdleTimeMillis } = config;
    try {
      const verdict = config.evictionPolicy(
        {
          object: entry.object,
          key,
          idleMillis: performance.now() - entry.idleSince,
          numIdle: idle.size,
        },
        { minEvictableIdleTimeMillis, softMinEvictableIdleTimeMillis, minIdle },
      );
      if (isThenable(verdict)) {
        verdict.then(undefined, noop);
        throw new TypeError('evictionPolicy must return a boolean, not a promise');
      }
      // The policy is the user's code, and may have borrowed the very object it was asked about.
      return verdict && entry.state === 'idle';
    } catch (error) {
      events.emit('factoryError', { key, hook: 'evictionPolicy', error });
      return false;
    }
  }
}
