import type { AnyPool } from '../core/base-generic-object-pool.js';

/** Readies a connection for a drop-in pool's `connect` listeners. It is called at every loan. */
export type LoanHook = (object: object) => Promise<unknown> | undefined;

const hooks = new WeakMap<AnyPool, Set<LoanHook>>();
const pools = new Set<WeakRef<AnyPool>>();

/** Notes that a pool has a drop-in, and gives the hooks that its loans call. */
export function registerDropIn(pool: AnyPool): Set<LoanHook> {
  if (!hooks.has(pool)) {
    hooks.set(pool, new Set());
    pools.add(new WeakRef(pool));
  }
  return hooks.get(pool)!;
}

export function hasDropIn(pool: AnyPool): boolean {
  return hooks.has(pool);
}

/** Returns a promise only if one of them does. */
export function runLoanHooks(pool: AnyPool, object: object): Promise<unknown> | undefined {
  const own = hooks.get(pool);
  if (!own?.size) return undefined;
  let greeted: Promise<unknown> | undefined;
  for (const hook of own) {
    const greeting = hook(object);
    if (greeting) greeted = Promise.all([greeted, greeting]);
  }
  return greeted;
}

export function* poolsWithDropIns(): Generator<AnyPool> {
  for (const reference of pools) {
    const pool = reference.deref();
    if (pool) yield pool;
    else pools.delete(reference);
  }
}
