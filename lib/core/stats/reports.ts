import { Counters } from '../engine/counters.js';
import type { Pool } from '../engine/pool.js';
import type { Load } from '../interfaces/pool-internals.interface.js';
import type { PoolStats } from '../interfaces/pool-stats.interface.js';

/** The whole pool's figures, or one key's. */
export function statsOf<T extends object>(pool: Pool<T>, key: string | undefined): PoolStats {
  const { slots, queue, recent, budget } = pool;
  const { statementCache } = pool.factory;
  const now = performance.now();
  const isWhole = key === undefined;
  const partition = slots.partitions.get(key);
  const { counters = new Counters(), idle } = (isWhole ? slots : partition) ?? {};
  const lines = isWhole ? queue.lines.toArray() : [partition?.waiters];
  const askedAt = lines.reduce((at, line) => Math.min(at, line?.first?.value.startedAt ?? at), now);
  const [oldest] = slots.lent.toArray(
    Math.min(counters.numActive, 1),
    (slot) => isWhole || slot.partition === partition,
  );
  return {
    numIdle: idle?.size ?? 0,
    numWaiters: (isWhole ? queue : partition?.waiters)?.size ?? 0,
    ...counters.snapshot(),
    oldestWaiterMillis: now - askedAt,
    oldestLeaseMillis: now - (oldest?.lease!.borrowedAt ?? now),
    ...(isWhole && { recent: recent.snapshot(now, counters.numActive) }),
    ...(isWhole && budget && { budget: budget.status() }),
    ...(isWhole && statementCache && { statementCache: { ...statementCache } }),
  };
}

/** The keys and the groups with the most leases and waiters, busiest first. */
export function busiestOf<T extends object>({ slots, queue, groups }: Pool<T>, limit: number) {
  const top = (loads: Load[]) =>
    loads.sort((a, b) => b.numActive + b.numWaiters - a.numActive - a.numWaiters).slice(0, limit);
  const inUse = new Set([
    ...slots.lent.toArray().map(({ partition }) => partition),
    ...queue.lines.toArray().map(({ owner }) => owner),
  ]);
  const ofKeys = [...(slots.only ? [] : inUse)].map(({ key, counters, waiters }) => ({
    name: key!,
    numActive: counters.numActive,
    numWaiters: waiters.size,
  }));
  const ofGroups = [...groups.byName.values()].map(({ name, held, lanes }) => ({
    name,
    numActive: held,
    numWaiters: [...lanes.values()].reduce((sum, { ranks }) => sum + ranks.size, 0),
  }));
  return { keys: top(ofKeys), groups: top(ofGroups) };
}
