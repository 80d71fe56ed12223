import { describe, expect, it } from '@jest/globals';
import { advance, settle, useFakeClock } from './support/clock.js';
import { fail, failure, hang, heard, plainPool, times, watch } from './support/fakes.js';

useFakeClock();

const byHand = { timeBetweenEvictionRunsMillis: -1 };

describe('each option works alone', () => {
  it.each([
    [{ minEvictableIdleTimeMillis: 100 }, 150, 'evicted'],
    [{ softMinEvictableIdleTimeMillis: 100 }, 150, 'evicted'],
    [{ maxLifetimeMillis: 100 }, 150, 'expired'],
    [{ evictionPolicy: () => true }, 30_000, 'evicted'],
    [{}, 31 * 60_000, 'evicted'],
  ])('%j destroys an idle object within %i ms', async (config, millis, reason) => {
    const { pool, factory } = plainPool(config);
    await pool.addObject();
    await advance(millis / 3);
    expect(factory.alive).toHaveLength(1);
    await advance((millis * 2) / 3);
    expect(factory.made[0].destroyedAs).toEqual([reason]);
  });

  it.each([
    ['testOnCreate', 'create,validate 1,activate 1,passivate 1'],
    ['testOnBorrow', 'create,activate 1,validate 1,passivate 1'],
    ['testOnReturn', 'create,activate 1,validate 1,passivate 1'],
    ['testWhileIdle', 'create,activate 1,passivate 1,activate 1,validate 1,passivate 1'],
  ])('%s has the object validated', async (option, calls) => {
    const { pool, factory } = plainPool({ [option]: true });
    await pool.use(settle);
    await advance(30_000);
    expect(factory.calls.join()).toBe(calls);
  });

  it('minIdle stocks the pool, even with no limit on idle objects', async () => {
    const { pool } = plainPool({ minIdle: 2, maxIdle: -1 });
    await advance(100);
    await pool.borrow();
    await advance(1500);
    expect(pool.stats()).toMatchObject({ numActive: 1, numIdle: 2 });
  });
});

describe('the evictor', () => {
  it('trims to minIdle past the soft limit, oldest first', async () => {
    const { pool, factory } = plainPool({ minIdle: 2, initialSize: 5 });
    await pool.preparePool();
    await advance(31 * 60_000);
    expect(factory.alive.map(({ id }) => id)).toEqual([4, 5]);
  });

  it('visits each object in turn when it may test only a few a run', async () => {
    const visited: number[] = [];
    const evictionPolicy = ({ object }) => !visited.push(object.id);
    const config = { ...byHand, initialSize: 5, numTestsPerEvictionRun: 2, evictionPolicy };
    const { pool } = plainPool(config);
    await pool.preparePool();
    for (let run = 0; run < 5; run++) await pool.evict();
    expect(visited).toEqual([1, 2, 3, 4, 5, 1, 2, 3, 4, 5]);
  });

  it.each([
    ['passes', undefined, 1],
    ['fails', fail, 2],
  ])('lends no object under test, and serves the waiter when it %s', async (_, outcome, id) => {
    const { pool, factory } = plainPool({ ...byHand, maxTotal: 1, testWhileIdle: true });
    await pool.addObject();
    const finishTest = factory.pauseNext('validate');
    void pool.evict();
    const waiter = watch(pool.borrow());
    await settle();
    expect(waiter.isPending).toBe(true);
    await finishTest(outcome);
    expect(waiter.result?.value.id).toBe(id);
  });

  it('serves a borrower who arrives while the only object is being evicted', async () => {
    const { pool, factory } = plainPool({ ...byHand, maxTotal: 1, evictionPolicy: () => true });
    await pool.addObject();
    const finishDestroy = factory.pauseNext('destroy');
    void pool.evict();
    const waiter = watch(pool.borrow());
    await finishDestroy();
    expect([waiter.result?.value.id, factory.peak]).toEqual([2, 1]);
  });

  it('destroys an object whose test throws or hangs, and goes on to the next', async () => {
    const { pool, factory } = plainPool({ ...byHand, initialSize: 3, testWhileIdle: true });
    await pool.preparePool();
    factory.before.validate = ({ id }) => [fail, hang][id - 1]?.();
    const run = watch(pool.evict());
    await advance(5000);
    expect(run).toEqual({ isPending: false });
    expect(pool.stats()).toMatchObject({ numIdle: 1, destroyedByEvictorCount: 2 });
  });

  it('tests an object once when two runs overlap', async () => {
    const { pool, factory } = plainPool({ ...byHand, testWhileIdle: true });
    await pool.addObject();
    await Promise.all(times(2, () => pool.evict()));
    expect(factory.count('validate')).toBe(1);
  });

  it.each<[string, () => never]>([
    [
      'throws',
      () => {
        throw failure;
      },
    ],
    ['returns a promise that rejects', fail as never],
  ])('keeps the object and reports a policy that %s', async (_, evictionPolicy) => {
    const { pool } = plainPool({ ...byHand, evictionPolicy });
    const errors = heard(pool, 'factoryError');
    await pool.addObject();
    await pool.evict();
    await settle();
    expect(errors).toMatchObject([{ hook: 'evictionPolicy' }]);
    expect(pool.stats().numIdle).toBe(1);
  });
});
