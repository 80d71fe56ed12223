import { describe, expect, it } from '@jest/globals';
import { advance, useFakeClock } from './support/clock.js';
import { fail, hang, keyedPool, plainPool, times, watch } from './support/fakes.js';

useFakeClock();

const probe = (pool, key?: string) => pool.internals.probe(key);

describe('a probe', () => {
  it('gets past dead idle objects, and is not counted as a borrow', async () => {
    const { pool, factory } = plainPool({ initialSize: 2 });
    await pool.preparePool();
    for (const fake of factory.made) fake.isBroken = true;
    await expect(probe(pool)).resolves.toBeUndefined();
    expect(pool.stats()).toMatchObject({ borrowedCount: 0, numIdle: 1, destroyedCount: 2 });
  });

  it('that hangs is shared, has its object destroyed, and succeeds after the outage', async () => {
    const { pool, factory } = plainPool({ maxTotal: 2, hookTimeoutMillis: 100 });
    factory.before.validate = hang;
    const probes = times(10, () => watch(probe(pool)));
    await advance(100);
    expect(probes.map(({ result }) => result)).toEqual(times(10, () => 'POOL_CREATE_FAILED'));
    expect(factory.made).toMatchObject([{ destroyedAs: ['invalid'] }]);
    delete factory.before.validate;
    await expect(probe(pool)).resolves.toBeUndefined();
  });

  it('finds a busy pool well, and one with waiters and no return for a whole wait stuck', async () => {
    const { pool } = plainPool({ maxTotal: 1, maxWaitMillis: 100 });
    await pool.borrow();
    watch(pool.borrow({ maxWaitMillis: -1 }));
    await advance(99);
    await expect(probe(pool)).resolves.toBeUndefined();
    await advance(1);
    await expect(probe(pool)).resolves.toBe('POOL_EXHAUSTED');
  });

  it('concerns one key, and leaves no trace of a key that failed', async () => {
    const { pool, factory } = keyedPool();
    factory.before.create = ({ key }) => key === 'dead' && fail();
    const results = await Promise.all(['dead', 'well'].map((key) => probe(pool, key)));
    expect([results, pool.keys()]).toEqual([['POOL_CREATE_FAILED', undefined], ['well']]);
  });

  it.each([
    ['succeeds', undefined, undefined],
    ['fails', fail, 'POOL_CREATE_FAILED'],
  ])('gives no verdict on a pool full of creates until one %s', async (_, outcome, verdict) => {
    const { pool, factory } = plainPool({ maxTotal: 1 });
    const finishCreate = factory.pauseNext('create');
    watch(pool.borrow());
    const probed = watch(probe(pool));
    await advance(1000);
    expect(probed.isPending).toBe(true);
    factory.before.create = outcome;
    await finishCreate(outcome);
    expect(probed).toEqual({ isPending: false, result: verdict });
  });

  it('does not take a stuck pool for well because a reclaimed slot is being refilled', async () => {
    const { pool, factory } = plainPool({ maxTotal: 2, maxWaitMillis: 100 });
    const [first, second] = [await pool.borrow(), await pool.borrow()];
    times(2, () => watch(pool.borrow({ maxWaitMillis: -1 })));
    await advance(100);
    await expect(probe(pool)).resolves.toBe('POOL_EXHAUSTED');
    factory.before.create = hang;
    await first.invalidate();
    const probed = watch(probe(pool));
    await advance(50);
    expect(probed.isPending).toBe(true);
    await second.release();
    await advance(0);
    expect(probed).toEqual({ isPending: false, result: undefined });
  });
});
