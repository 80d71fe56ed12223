import type { PoolError, PoolErrorCode } from '../errors/pool.error.js';
import { detached } from '../utils/detached.js';
import type { Partition } from './partition.js';
import type { PoolEngine } from './pool-engine.js';

/** Stands in for `maxWaitMillis` in a pool whose borrowers wait forever, or not at all. */
const DEFAULT_STALL_MILLIS = 30_000;

/** Finds out whether the pool could serve, without borrowing and without queueing. */
export class Prober<T extends object> {
  private readonly running = new Map<string | undefined, Promise<PoolErrorCode | undefined>>();

  constructor(private readonly engine: PoolEngine<T>) {}

  /** Resolves to what is wrong, if anything. Callers share a probe that is under way. */
  probe(key: string | undefined): Promise<PoolErrorCode | undefined> {
    let probe = this.running.get(key);
    if (!probe) {
      probe = detached(() => this.examine(key).finally(() => this.running.delete(key)));
      this.running.set(key, probe);
    }
    return probe;
  }

  /** Whether there is neither an idle object nor room for a new one. */
  isSaturated(key: string | undefined): boolean {
    const { inventory } = this.engine;
    const partition = key === undefined ? undefined : inventory.partitions.get(key);
    return [inventory, partition].some(
      (pool) => pool && pool.size >= pool.maxTotal && pool.idle.size === 0,
    );
  }

  /** Whether every slot is taken and no key has made progress for a whole wait. */
  isStalled(): boolean {
    const { inventory } = this.engine;
    const partitions = [...inventory.partitions.values()];
    return (
      this.isSaturated(undefined) &&
      inventory.counters.numWaiters > 0 &&
      partitions.every((partition) => partition.size === 0 || this.isQuiet(partition))
    );
  }

  private isQuiet({ lastProgressAt }: Partition<T>): boolean {
    const { maxWaitMillis } = this.engine.config;
    return (
      performance.now() - lastProgressAt >=
      (maxWaitMillis > 0 ? maxWaitMillis : DEFAULT_STALL_MILLIS)
    );
  }

  private async examine(key: string | undefined): Promise<PoolErrorCode | undefined> {
    const { creator, evictor, inventory, returner } = this.engine;
    // A stale idle object says nothing about the backend, so the next one gets its turn.
    for (let tries = inventory.stats(key).numIdle; tries > 0; tries--) {
      const known = inventory.partitions.get(key);
      const entry = known && inventory.nextIdle(known);
      if (entry && (await evictor.test(entry))) return undefined;
    }
    if (this.engine.closed) return 'POOL_CLOSED';
    const partition = inventory.partitionFor(key);
    if (!inventory.hasRoom(partition)) {
      inventory.forgetIfEmpty(partition);
      const verdict = this.judgeFull(partition);
      if (verdict || !this.hasSlotInHook(partition)) return verdict;
      return (await inventory.nextChange()) === 'ready' ? undefined : this.examine(key);
    }
    try {
      await creator.addIdle(
        partition,
        evictor.idleTest.length > 0 ? evictor.idleTest : returner.reset,
      );
      return undefined;
    } catch (error) {
      return (error as PoolError).code;
    }
  }

  /** Such a pool looks busy, but may as well be waiting for a backend that is gone. */
  private hasSlotInHook(partition: Partition<T>): boolean {
    const full = partition.size >= partition.maxTotal ? partition : this.engine.inventory;
    return full.lent.size + full.idle.size < full.size;
  }

  private judgeFull(partition: Partition<T>): PoolErrorCode | undefined {
    if (partition.counters.numActive === 0 && partition.lastFailure?.hook === 'create') {
      return 'POOL_CREATE_FAILED';
    }
    const isStuck =
      partition.size >= partition.maxTotal
        ? partition.waiters.size > 0 && this.isQuiet(partition)
        : this.isStalled();
    return isStuck ? 'POOL_EXHAUSTED' : undefined;
  }
}
