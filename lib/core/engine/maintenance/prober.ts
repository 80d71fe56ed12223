import type { PoolErrorCode } from '../../errors/pool.error.js';
import { detached } from '../../utils/detached.js';
import type { Counters } from '../counters.js';
import type { Pool } from '../pool.js';
import type { Partition } from '../slots.js';

/** Stands in for `maxWaitMillis` in a pool whose borrowers wait forever, or not at all. */
const DEFAULT_STALL_MILLIS = 30_000;

type Verdict = PoolErrorCode | undefined;
type Probe = { at: number; verdict: Promise<Verdict> };
type Needs = 'isClosed' | 'isPaused' | 'slots' | 'queue' | 'supplier' | 'backoff' | 'budget';

/** Finds out whether the pool could serve, without borrowing and without queueing. */
export class Prober<T extends object> {
  private readonly running = new Map<string | undefined, Probe>();

  constructor(private readonly pool: Pick<Pool<T>, Needs>) {}

  /** Resolves to what is wrong, if anything. Callers share a probe, until it seems to have hung. */
  async probe(key: string | undefined): Promise<Verdict> {
    const { slots, backoff, isClosed, isPaused } = this.pool;
    if (isClosed) return 'POOL_CLOSED';
    // Probing some key would let one dead tenant take the whole service out.
    if (isPaused || (key === undefined && !slots.only)) return this.judgeCounts();
    const at = performance.now();
    let probe = this.running.get(key);
    if (!probe || at - probe.at > backoff.patienceMillis) {
      const forget = () => this.running.get(key) === probe && this.running.delete(key);
      probe = { at, verdict: detached(() => this.examine(key).finally(forget)) };
      this.running.set(key, probe);
    }
    return probe.verdict;
  }

  isSaturated(key: string | undefined): boolean {
    const { slots } = this.pool;
    const partition = key === undefined ? undefined : slots.partitions.get(key);
    return [slots, partition].some(
      (pool) => pool && pool.size > 0 && pool.size >= pool.maxTotal && pool.idle.size === 0,
    );
  }

  private async examine(key: string | undefined): Promise<Verdict> {
    const { slots, supplier, backoff, budget } = this.pool;
    // A stale idle object says nothing about the backend, so the next one gets its turn.
    for (let tries = slots.partitions.get(key)?.idle.size ?? 0; tries > 0; tries--) {
      const known = slots.partitions.get(key);
      const slot = known && slots.nextIdle(known);
      if (!slot) continue;
      const failure = await supplier.test(slot);
      if (!failure) return undefined;
      supplier.doubtSiblings(known, failure);
    }
    if (slots.size === 0) budget?.ask();
    const known = slots.partitions.get(key);
    if (known && !slots.hasRoom(known) && backoff.mayAttempt(known)) backoff.makeRoom(known);
    if (this.pool.isClosed) return 'POOL_CLOSED';
    if (this.pool.isPaused) return this.judgeCounts();

    const partition = slots.partitionFor(key);
    if (!backoff.mayAttempt(partition)) return this.judgeFailing(partition);
    if (!slots.hasRoom(partition)) {
      slots.forgetIfEmpty(partition);
      const verdict = this.judgeFull(partition);
      if (verdict || !this.hasSlotInHook(partition)) return verdict;
      return (await slots.nextChange()) ? undefined : this.examine(key);
    }
    if (!(await supplier.addIdle(partition, 'probe', true))) return undefined;
    return this.pool.isClosed ? 'POOL_CLOSED' : this.judgeFailing(partition);
  }

  /** A pool whose backend allows it no more objects is as well as a full one. */
  private judgeFailing(partition: Partition<T>): Verdict {
    if (!this.pool.backoff.isAtLimit(partition)) return 'POOL_CREATE_FAILED';
    return this.judgeProgress(partition.counters, partition.waiters.size);
  }

  private judgeFull(partition: Partition<T>): Verdict {
    const { counters, lastFailure, size, maxTotal, waiters } = partition;
    if (counters.numActive === 0 && lastFailure?.hook === 'create') return 'POOL_CREATE_FAILED';
    return size >= maxTotal ? this.judgeProgress(counters, waiters.size) : this.judgeCounts();
  }

  private judgeCounts(): Verdict {
    const { slots, queue, budget, isPaused } = this.pool;
    if (isPaused || this.isSaturated(undefined))
      return this.judgeProgress(slots.counters, queue.size);
    return budget?.judge(this.stallMillis);
  }

  /** A pool is stuck if it has gone a whole wait without progress while borrowers wanted it. */
  private judgeProgress({ numActive, progressAt, refusedAt }: Counters, waiters: number): Verdict {
    const isQuiet = performance.now() - progressAt >= this.stallMillis;
    if (!isQuiet || (waiters === 0 && refusedAt < progressAt)) return undefined;
    // With nothing lent, it is the factory that hangs, and a larger pool would not help.
    return numActive > 0 || this.pool.isPaused ? 'POOL_EXHAUSTED' : 'POOL_CREATE_FAILED';
  }

  private get stallMillis(): number {
    const { maxWaitMillis } = this.pool.slots.config;
    return maxWaitMillis > 0 ? maxWaitMillis : DEFAULT_STALL_MILLIS;
  }

  /** Such a pool looks busy, but may as well be waiting for a backend that is gone. */
  private hasSlotInHook(partition: Partition<T>): boolean {
    const full = partition.size >= partition.maxTotal ? partition : this.pool.slots;
    const isBeingTested = full.idle.size > 0 && partition.idle.first?.value.state === 'testing';
    return isBeingTested || full.counters.numActive + full.idle.size < full.size;
  }
}
