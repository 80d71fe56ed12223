import { describe, expect, it } from '@jest/globals';
import { advance, useFakeClock } from './support/clock.js';
import { fail, failure, heard, keyedPool, plainPool, times, watch } from './support/fakes.js';

useFakeClock();

const byHand = { timeBetweenEvictionRunsMillis: -1 };
const onBorrow = { removeAbandonedOnBorrow: true, removeAbandonedTimeout: '100ms' };
const onMaintenance = { removeAbandonedOnMaintenance: true, removeAbandonedTimeout: '100ms' };

describe('an abandoned object', () => {
  it.each([onBorrow, onMaintenance])(
    'with %j is destroyed, its holder is signalled, and a late return is harmless',
    async (abandoned) => {
      const { pool, factory } = plainPool({ maxTotal: 1 }, abandoned);
      const slow = await pool.borrow();
      const waiter = watch(pool.borrow());
      await advance(100);
      await slow.release();

      expect(slow.signal.reason.message).toContain('reclaimed as abandoned');
      expect(factory.made[0].destroyedAs).toEqual(['abandoned']);
      expect(factory.count('passivate')).toBe(0);
      expect(waiter.result?.value.id).toBe(2);
      expect(pool.stats()).toMatchObject({ numActive: 1, numIdle: 0, abandonedCount: 1 });
    },
  );

  it.each([
    [{ active: 7, idle: 0 }, 0],
    [{ active: 8, idle: 2 }, 0],
    [{ active: 8, idle: 1 }, 8],
  ])('is reclaimed on borrow only near exhaustion: %j of 10', async ({ active, idle }, count) => {
    const { pool } = plainPool({ ...byHand, maxTotal: 10, initialSize: active + idle }, onBorrow);
    await pool.preparePool();
    await Promise.all(times(active, () => pool.borrow()));
    await advance(100);
    await pool.borrow();
    expect(pool.stats().abandonedCount).toBe(count);
  });

  it('makes room for the very borrow that finds it, even one that may not wait', async () => {
    const { pool } = plainPool({ ...byHand, maxTotal: 1, blockWhenExhausted: false }, onBorrow);
    await pool.borrow();
    await advance(100);
    expect((await pool.borrow()).value.id).toBe(2);
  });

  it('is reclaimed when its own key is exhausted, in a keyed pool with room', async () => {
    const { pool } = keyedPool({ ...byHand, maxTotalPerKey: 1 }, onBorrow);
    const reclaimed = heard(pool, 'abandoned');
    await pool.borrow('a', { holder: 'job' });
    await advance(100);
    expect((await pool.borrow('a')).value.id).toBe(2);
    expect(reclaimed).toMatchObject([{ key: 'a', holder: 'job', heldMillis: 100 }]);
  });

  it('has a timeout in seconds when that is a bare number', async () => {
    const { pool } = plainPool({}, { ...onMaintenance, removeAbandonedTimeout: 2 });
    const { signal } = await pool.borrow();
    await advance(1999);
    expect(signal.aborted).toBe(false);
    await advance(1);
    expect(signal.aborted).toBe(true);
  });

  it.each([
    [true, false],
    [false, true],
  ])('with useUsageTracking %s and steady calls is reclaimed: %s', async (tracks, reclaimed) => {
    const { pool } = plainPool({}, { ...onMaintenance, useUsageTracking: tracks });
    const { value, signal } = await pool.borrow();
    setInterval(() => value.ping(), 60);
    await advance(500);
    expect(signal.aborted).toBe(reclaimed);
  });
});

describe('a leak report', () => {
  async function forgetfulBorrower(pool) {
    return pool.borrow({ holder: 'GET /report' });
  }
  const lastUser = (lease) => lease.value.ping();

  it('gives the pool, the holder, the age, the borrow stack and the last use', async () => {
    const abandoned = { ...onMaintenance, logAbandoned: true, useUsageTracking: true };
    const { pool, log } = plainPool({}, abandoned);
    const lease = await forgetfulBorrower(pool);
    await advance(50);
    lastUser(lease);
    await advance(100);
    expect(log).toEqual([
      expect.stringMatching(
        /^Pool "db" reclaimed an abandoned object: held by "GET \/report" for 150 ms, unused for 100 ms.\nBorrowed\n.*forgetfulBorrower.*\nLast used\n.*lastUser/s,
      ),
    ]);
  });

  it('is neither prepared nor written without logAbandoned', async () => {
    const { pool, log } = plainPool({}, { ...onMaintenance, useUsageTracking: true });
    lastUser(await forgetfulBorrower(pool));
    expect(pool.holders()).toEqual([
      { id: 1, holder: 'GET /report', heldMillis: 0, unusedMillis: 0 },
    ]);
    await advance(100);
    expect([pool.stats().abandonedCount, log]).toEqual([1, []]);
  });

  it('warns once of a silent holder, spares one that touches, and reclaims neither', async () => {
    const { pool, log } = plainPool({}, { suspectTimeout: '100ms', logAbandoned: true });
    await forgetfulBorrower(pool);
    const session = await pool.borrow({ holder: 'session' });
    setInterval(() => session.touch(), 60);
    await advance(500);
    expect(log).toEqual([
      expect.stringMatching(/suspects a leak: held by "GET \/report" for 100 ms.*forgetful/s),
    ]);
    expect(pool.holders().map(({ holder }) => holder)).toEqual(['GET /report', 'session']);
  });

  it('that cannot be written becomes an event, and the object is still reclaimed', async () => {
    const logWriter = { write: fail };
    const { pool } = plainPool({}, { ...onMaintenance, logAbandoned: true, logWriter });
    const errors = heard(pool, 'listenerError');
    await pool.borrow();
    await advance(100);
    expect(errors).toEqual([{ event: 'abandoned', error: failure }]);
    expect(pool.stats().destroyedCount).toBe(1);
  });
});

describe('setAbandonedConfig()', () => {
  it('copies its argument, and applies it to leases already open', async () => {
    const { pool } = plainPool();
    const { signal } = await pool.borrow();
    const config = { ...onMaintenance };
    pool.setAbandonedConfig(config);
    config.removeAbandonedTimeout = '1h';
    await advance(100);
    expect(signal.aborted).toBe(true);
  });

  it('turns reclamation off with null', async () => {
    const { pool } = plainPool({}, onMaintenance);
    const { signal } = await pool.borrow();
    pool.setAbandonedConfig(null);
    await advance(60_000);
    expect(signal.aborted).toBe(false);
  });

  it('keeps the old settings when it refuses the new', async () => {
    const { pool } = plainPool({}, onMaintenance);
    const { signal } = await pool.borrow();
    expect(() => pool.setAbandonedConfig({ removeAbandonedTimeout: 0 })).toThrow('Timeout is 0');
    await advance(100);
    expect(signal.aborted).toBe(true);
  });
});
