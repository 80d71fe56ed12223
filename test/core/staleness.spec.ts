import { describe, expect, it } from '@jest/globals';
import { advance, settle, useFakeClock } from './support/clock.js';
import { failure, heard, plainPool, take, times, watch } from './support/fakes.js';

useFakeClock();

describe('objects that died while idle', () => {
  it.each([
    { testOnBorrow: true },
    { validateAfterInactivityMillis: 500 },
    { testWhileIdle: true },
  ])('are replaced with %j, and the caller sees no error', async (config) => {
    const { pool, factory } = plainPool({ minIdle: 3, ...config });
    await pool.preparePool();
    for (const fake of factory.made) fake.isBroken = true;
    await advance(1000);
    expect((await pool.borrow()).value.isBroken).toBe(false);
    expect(pool.stats().destroyedCount).toBe(3);
  });

  it('are not looked for within the inactivity window', async () => {
    const { pool, factory } = plainPool({ validateAfterInactivityMillis: 500 });
    await pool.use(settle);
    await advance(499);
    await pool.use(settle);
    expect(factory.count('validate')).toBe(0);
  });
});

describe('an object that reports its own death', () => {
  it('is destroyed once while idle, and replaced to keep minIdle', async () => {
    const { pool, factory } = plainPool({ minIdle: 1 });
    const destroys = heard(pool, 'destroy');
    await pool.preparePool();
    times(2, () => factory.made[0].context.invalidate(failure));
    await advance(100);
    expect(destroys).toEqual([{ reason: 'invalid', cause: failure }]);
    expect(factory.alive).toMatchObject([{ id: 2 }]);
  });

  it('is destroyed once while lent, and its holder is told', async () => {
    const { pool } = plainPool();
    const lease = await pool.borrow();
    const fake = lease.value;
    times(2, () => fake.context.invalidate(failure));
    await lease.release();
    expect(lease.signal.reason).toMatchObject({ code: 'LEASE_ENDED', cause: failure });
    expect(fake.destroyedAs).toEqual(['invalid']);
  });

  it('never becomes idle if it does so during its reset', async () => {
    const { pool, factory } = plainPool();
    const lease = await pool.borrow();
    const fake = lease.value;
    const finishReset = factory.pauseNext('passivate');
    void lease.release();
    void lease.invalidate();
    fake.context.invalidate();
    expect(fake.destroyedAs).toEqual([]);
    await finishReset();
    expect([fake.destroyedAs, pool.stats().numIdle]).toEqual([['invalid'], 0]);
  });
});

describe('recycling', () => {
  it('retires an object after maxUses, and never in mid-lease', async () => {
    const { pool } = plainPool({ maxTotal: 1, maxUses: 3 });
    const ids = times(10, () =>
      pool.use((fake) => settle().then(() => fake.destroyedAs[0] ?? fake.id)),
    );
    expect(await Promise.all(ids)).toEqual([1, 1, 1, 2, 2, 2, 3, 3, 3, 4]);
  });

  it('moves busy objects over within their lifetime, at staggered times', async () => {
    const { pool, factory } = plainPool({ maxTotal: 10, maxLifetimeMillis: 200 });
    const retiredAt: number[] = [];
    pool.on('destroy', () => retiredAt.push(performance.now()));
    const clients = times(10, async () => {
      while (performance.now() < 250) await pool.use(take(1));
    });
    await advance(250, 1);
    await Promise.all(clients);

    expect(factory.made.slice(0, 10).map((fake) => fake.destroyedAs)).toEqual(
      times(10, () => ['expired']),
    );
    expect(Math.min(...retiredAt)).toBeGreaterThanOrEqual(150);
    expect(Math.max(...retiredAt)).toBeLessThanOrEqual(200);
    expect(new Set(retiredAt).size).toBeGreaterThan(1);
  });

  it('leaves an expired object with its holder until it comes back', async () => {
    const { pool } = plainPool({ maxLifetimeMillis: 200 });
    const lease = await pool.borrow();
    await advance(1000);
    const fake = lease.value;
    expect(fake.destroyedAs).toEqual([]);
    await lease.release();
    expect(fake.destroyedAs).toEqual(['expired']);
  });

  it('lends no expired object even without background work', async () => {
    const { pool } = plainPool({ maxLifetimeMillis: 200, timeBetweenEvictionRunsMillis: -1 });
    await pool.addObject();
    await advance(200);
    expect((await pool.borrow()).value.id).toBe(2);
  });
});

describe('clear()', () => {
  it('destroys the idle objects, leaves the lent, and frees the capacity', async () => {
    const { pool, factory } = plainPool({ maxTotal: 3, initialSize: 3, maxWaitMillis: 0 });
    await pool.preparePool();
    const held = await pool.borrow();
    await pool.clear();
    await held.release();
    expect(factory.alive).toMatchObject([{ id: 3 }]);
    await expect(Promise.all(times(3, () => pool.borrow()))).resolves.toHaveLength(3);
  });

  it('with lent, also retires what is lent or being made as it comes back', async () => {
    const { pool, factory } = plainPool();
    const held = await pool.borrow();
    const finishCreate = factory.pauseNext('create');
    const waiter = watch(pool.borrow());
    await pool.clear({ lent: true });
    expect(held.value.destroyedAs).toEqual([]);
    await finishCreate();
    await held.release();
    expect(waiter.result?.value.id).toBe(3);
    expect(factory.made.map((fake) => fake.destroyedAs)).toEqual([['cleared'], ['cleared'], []]);
  });
});
