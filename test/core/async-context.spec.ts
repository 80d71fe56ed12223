import { describe, expect, it } from '@jest/globals';
import { AsyncLocalStorage } from 'node:async_hooks';
import { advance, settle, useFakeClock } from './support/clock.js';
import { type Hook, plainPool, watch } from './support/fakes.js';

useFakeClock();

const request = new AsyncLocalStorage<string>();
const HOOKS: Hook[] = ['create', 'activate', 'validate', 'passivate', 'destroy'];

/** Collects the request, or `none`, in which each call of `note` runs. */
function contexts() {
  const seen: string[] = [];
  return { seen, note: () => void seen.push(request.getStore() ?? 'none') };
}

describe("a borrower's async context", () => {
  it('is its own again when it has waited', async () => {
    const { pool } = plainPool({ maxTotal: 1 });
    const work = (name) => request.run(name, () => pool.use(() => request.getStore()));
    expect(await Promise.all(['a', 'b', 'c'].map(work))).toEqual(['a', 'b', 'c']);
  });

  it('reaches no hook, no listener and no eviction policy', async () => {
    const { seen, note } = contexts();
    const { pool, factory } = plainPool({ testOnBorrow: true, evictionPolicy: () => !note() });
    for (const hook of HOOKS) factory.before[hook] = note;
    pool.on('borrow', note).on('return', note);
    await request.run('a', () => pool.use(settle).then(() => pool.evict()));
    expect(seen).toEqual(Array(8).fill('none'));
  });

  it('does not reach the holder whose object its borrow reclaims', async () => {
    const { seen, note } = contexts();
    const { pool } = plainPool(
      { maxTotal: 1, timeBetweenEvictionRunsMillis: -1 },
      { removeAbandonedOnBorrow: true, removeAbandonedTimeout: '10ms' },
    );
    (await pool.borrow()).signal.addEventListener('abort', note);
    await advance(10);
    await request.run('a', () => pool.borrow());
    expect(seen).toEqual(['none']);
  });

  it('does not reach a create that it aborts by closing the pool', async () => {
    const { seen, note } = contexts();
    const { pool, factory } = plainPool();
    factory.before.create = ({ signal }) => signal.addEventListener('abort', note);
    factory.before.destroy = note;
    watch(pool.borrow());
    await request.run('a', () => pool.close());
    expect(seen).toEqual(['none', 'none']);
  });
});

describe('a context that a hook sets up for itself', () => {
  it('does not reach the hooks of a pool that it borrows from', async () => {
    const { seen, note } = contexts();
    const [outer, inner] = [plainPool(), plainPool()];
    outer.factory.before.create = () => request.run('hook', () => inner.pool.use(settle));
    inner.factory.before.create = note;
    await outer.pool.borrow();
    expect(seen).toEqual(['none']);
  });

  it('does not outlast the hook, even if it was entered for good', async () => {
    const { seen, note } = contexts();
    const { pool, factory } = plainPool();
    factory.before.passivate = () => (note(), request.enterWith('hook'));
    await pool.use(settle);
    await pool.use(settle);
    expect(seen).toEqual(['none', 'none']);
  });
});
