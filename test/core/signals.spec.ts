import { describe, expect, it } from '@jest/globals';
import { advance, useFakeClock } from './support/clock.js';
import { fail, heard, keyedPool, plainPool, take, times, watch } from './support/fakes.js';

useFakeClock();

describe('stats', () => {
  it('count each refusal by its code, with an event, and timeouts apart', async () => {
    const { pool, factory } = plainPool({ maxTotal: 1, maxWaiters: 1, maxWaitMillis: 10 });
    const events = heard(pool, 'reject');
    factory.beforeNext('create', fail);
    await pool.borrow().catch(() => {});
    await pool.borrow();
    times(3, () => watch(pool.borrow({ holder: 'GET /' })));
    await advance(10);
    expect(pool.stats()).toMatchObject({
      timedOutCount: 1,
      rejectedCount: 3,
      rejectedCountByCode: { POOL_CREATE_FAILED: 1, POOL_QUEUE_FULL: 2 },
    });
    expect(events.map(({ holder }) => holder)).toEqual([undefined, 'GET /', 'GET /']);
  });

  it('give the ages of the oldest waiter and lease, for the pool and for a key', async () => {
    const { pool } = keyedPool({ maxTotalPerKey: 1 });
    for (const key of ['a', 'b', 'a', 'b']) {
      watch(pool.borrow(key));
      await advance(10);
    }
    expect([pool.stats(), pool.stats('b'), pool.stats('c')]).toMatchObject([
      { oldestLeaseMillis: 40, oldestWaiterMillis: 20 },
      { oldestLeaseMillis: 30, oldestWaiterMillis: 10 },
      { oldestLeaseMillis: 0, oldestWaiterMillis: 0 },
    ]);
  });

  it('give recent percentiles within 7%, and forget them in a minute', async () => {
    const { pool } = plainPool({ maxTotal: -1 });
    await pool.borrow();
    times(100, (index) => watch(pool.use(take(10 * (index + 1)))));
    await advance(1000, 10);
    const { holdMillis, peakActive } = pool.stats().recent!;
    for (const [name, exact] of Object.entries({ p50: 500, p95: 950, p99: 990 }))
      expect(Math.abs(holdMillis[name] / exact - 1)).toBeLessThan(0.07);
    expect(peakActive).toBe(101);

    await advance(60_000, 60_000);
    expect(pool.stats().recent).toMatchObject({
      peakActive: 1,
      borrowedCount: 0,
      holdMillis: { p99: 0 },
    });
  });
});

describe('a pool whose every object is stuck', () => {
  it.each([{ blockWhenExhausted: false }, { maxWaiters: 0 }, {}])(
    'is down with %j although nobody is waiting, until an object comes back',
    async (config) => {
      const { pool } = plainPool({ maxTotal: 1, maxWaitMillis: 200, ...config });
      const held = await pool.borrow();
      watch(pool.borrow());
      await advance(1000);
      await expect(pool.internals.probe()).resolves.toBe('POOL_EXHAUSTED');
      await held.release();
      await expect(pool.internals.probe()).resolves.toBeUndefined();
    },
  );
});
