import { listHolders } from '../../core/errors/describe-holders.js';
import { PoolError } from '../../core/index.js';
import { describePool } from '../../core/utils/text.js';
import { type AnyPool, type PoolLocator } from '../pool-locator.js';
import { innermostHolding, type Scope } from '../scope.js';
import type { Holding } from './holding.js';
import type { PoolUse } from './pool-use.js';

/** What one call needs of one pool. */
export interface Claim {
  readonly use: PoolUse;
  readonly pool: AnyPool;
  readonly key: string | undefined;
  /** Set from the start when there is a lease to join. */
  holding: Holding | undefined;
}

export function claimFor(use: PoolUse, locator: PoolLocator, outer: Scope, args: unknown[]): Claim {
  const pool = locator.get(use.name);
  const key = pool.internals.isKeyed ? pool.checkKey(keyOf(use, pool, outer, args)) : undefined;
  return { use, pool, key, holding: use.isolated ? undefined : joinable(outer, pool, key) };
}

function keyOf({ key }: PoolUse, pool: AnyPool, outer: Scope, args: unknown[]): unknown {
  if (typeof key === 'function') return key({ args, context: outer.request?.context });
  return key === undefined ? innermostHolding(outer, pool)?.key : key;
}

function joinable(outer: Scope, pool: AnyPool, key: string | undefined): Holding | undefined {
  if (outer.holdings.length === 0) return undefined;
  const holding = outer.holdings.findLast((each) => each.pool === pool && each.key === key);
  if (!holding?.isHeld) return undefined;
  // A fresh object in place of a revoked one would run the rest of a transaction outside it.
  holding.lease.assertOpen();
  return holding;
}

/** Throws if the borrow could only be served by its own callers, who may be waiting for it. */
export function refuseSelfDeadlock({ pool, key }: Claim, outer: Scope): void {
  if (outer.holdings.length === 0) return;
  const own = outer.holdings.filter((holding) => holding.pool === pool && holding.lease.isOpen);
  const caps = pool.internals.capsOf(key);
  const ofKey = own.filter((holding) => holding.key === key);
  if (own.length < caps.total && ofKey.length < caps.key) return;
  const holders = own.map(({ lease }) => lease.describe(performance.now()));
  throw new PoolError(
    'POOL_EXHAUSTED',
    pool.name,
    `${describePool(pool.name, key)} is exhausted: this call needs a lease of its own, but its ` +
      `callers hold every slot.${listHolders(holders)}`,
  );
}

/** Ended holdings of the same pools are dropped, so that a chain of calls cannot grow without end. */
export function nestHoldings(outer: Scope, own: Holding[]): readonly Holding[] {
  if (outer.holdings.length === 0) return own;
  const isReplaced = (old: Holding) =>
    own.some((holding) => holding === old || (holding.pool === old.pool && !old.isHeld));
  return [...outer.holdings.filter((old) => !isReplaced(old)), ...own];
}
