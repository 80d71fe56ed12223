import type { AnyPool } from '../core/base-generic-object-pool.js';
import { describePool, quote } from '../core/utils/text.js';

/** Branches that wait for each other may be deadlocked, so "no limit" does not apply to them. */
const FALLBACK_WAIT_MILLIS = 30_000;

/** A pool, and the key if it is keyed. A connection that belongs to no pool has none. */
export interface PoolKey {
  readonly pool: AnyPool;
  readonly key: string | undefined;
}

/** Who is asking, and how long they will wait. */
export interface Caller {
  readonly holder: string | undefined;
  readonly maxWaitMillis?: number | undefined;
}

export function isSamePoolKey(one: PoolKey | undefined, other: PoolKey | undefined): boolean {
  return one?.pool === other?.pool && one?.key === other?.key;
}

/** How long a caller waits for another branch of its call. */
export function waitLimitOf({ maxWaitMillis }: Caller, poolKey: PoolKey | undefined): number {
  const limit = maxWaitMillis ?? poolKey?.pool.internals.maxWaitMillis ?? 0;
  return limit > 0 && limit < Infinity ? limit : FALLBACK_WAIT_MILLIS;
}

export function describePoolKey(poolKey: PoolKey | undefined): string {
  return poolKey ? describePool(poolKey.pool.name, poolKey.key) : 'This connection';
}

export function describeCaller({ holder }: Caller): string {
  return holder === undefined ? 'an unnamed caller' : quote(holder);
}
