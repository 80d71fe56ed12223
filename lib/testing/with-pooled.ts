import { GenericObjectPool, PoolError } from '../core/index.js';
import { noop } from '../core/utils/promises.js';
import { describePool } from '../core/utils/text.js';
import type { AnyPool, PoolLocator } from '../nest/pool-locator.js';
import { currentContext, contextStorage } from '../nest/call-context.js';
import { fakeDialect } from '../sql/fake-dialect.js';

/** Lends the one fake to any number of callers, for any key, and never closes it. */
function poolOf(name: string, fake: object): AnyPool {
  const factory = { create: () => fake, destroy: noop, dialect: fakeDialect };
  const config = { maxTotal: -1, timeBetweenEvictionRunsMillis: -1 };
  const pool = new GenericObjectPool(factory, config, null, { name });
  // A pool refuses an object that it already has.
  return pool.on('create', () => pool.internals.allowDuplicate(fake));
}

/**
 * Runs `test` so that the `@UsePooled()` and `@Transactional()` methods that it calls borrow the given
 * fakes, by pool name.
 * Returns what `test` returns.
 */
export function withPooled<Result>(fakes: Record<string, object>, test: () => Result): Result {
  const pools = new Map(Object.entries(fakes).map(([name, fake]) => [name, poolOf(name, fake)]));
  const context = currentContext();
  const outer = context.locator;
  const locator: PoolLocator = {
    overrides: true,
    get(name) {
      const pool = pools.get(name) ?? outer?.get(name);
      if (pool) return pool;
      const message = `${describePool(name)} has no fake. Add one to the withPooled() call.`;
      throw new PoolError('POOL_NOT_FOUND', name, message);
    },
  };
  return contextStorage.run({ ...context, root: undefined, locator }, test);
}
