import { describe, expect, it } from '@jest/globals';
import { GenericObjectPool } from 'nestjs-pool/core';
import { advance, settle, useFakeClock } from './support/clock.js';
import { heapUsed, keyedPool, plainPool, take, times, watch } from './support/fakes.js';

const GROUPS = Number(process.env.POOL_KEYS ?? 100_000);

describe('waiters', () => {
  useFakeClock();

  it('are served by priority, and then oldest first', async () => {
    const { pool } = plainPool({ maxTotal: 1 });
    const held = await pool.borrow();
    const order: number[] = [];
    const borrows = [undefined, -1, '2', 0, 2].map((priority, index) =>
      pool.use(() => order.push(index), { priority }),
    );
    await held.release();
    await Promise.all(borrows);
    expect(order).toEqual([2, 4, 0, 3, 1]);
  });

  it('with a higher priority go first across keys', async () => {
    const { pool } = keyedPool({ maxTotal: 1 });
    const held = await pool.borrow('a');
    const borrows = [watch(pool.borrow('a')), watch(pool.borrow('b', { priority: 1 }))];
    await held.release();
    await settle();
    expect(borrows.map(({ isPending }) => isPending)).toEqual([true, false]);
  });

  it.each(['noisy', undefined])(
    'of a group that holds less go before older ones of %s',
    async (group) => {
      const { pool } = plainPool({ maxTotal: 2 });
      const [held] = await Promise.all(times(2, () => pool.borrow({ group })));
      const borrows = [watch(pool.borrow({ group })), watch(pool.borrow({ group: '__proto__' }))];
      await held.release();
      expect(borrows.map(({ isPending }) => isPending)).toEqual([true, false]);
      expect(pool.holders().map((holder) => holder.group)).toEqual([group, '__proto__']);
    },
  );

  it('of a group at its cap hold up nobody, cause no create, and go on when it returns one', async () => {
    const { pool, factory } = keyedPool({ maxPerGroup: 1, maxWaitMillis: 100 });
    const held = await pool.borrow('a', { group: 'x' });
    const [first, second] = times(2, () => watch(pool.borrow('b', { group: 'x' })));
    await pool.use('b', settle);
    expect([first.isPending, factory.made.length]).toEqual([true, 2]);
    await held.release();
    await advance(100);
    expect(first.result).toBeDefined();
    expect(second.error.message).toContain('the group "x" already held maxPerGroup objects');
  });

  it('with the lowest priority make way in a full queue', async () => {
    const { pool } = plainPool({ maxTotal: 1, maxWaiters: 3 });
    await pool.borrow();
    const borrows = [0, -1, -1, 1, -1].map((priority) => watch(pool.borrow({ priority })));
    await settle();
    const full = 'POOL_QUEUE_FULL';
    expect(borrows.map(({ error }) => error?.code)).toEqual([
      undefined,
      undefined,
      full,
      undefined,
      full,
    ]);
  });

  it.each(['noisy', undefined])(
    'of %s that fill the queue make way for another group, up to half',
    async (group) => {
      const { pool } = plainPool({ maxTotal: 1, maxWaiters: 4 });
      await pool.borrow();
      const noisy = times(5, () => watch(pool.borrow({ group })));
      const quiet = times(3, () => watch(pool.borrow({ group: 'quiet' })));
      await settle();
      expect([noisy, quiet].map((all) => all.filter(({ isPending }) => isPending).length)).toEqual([
        2, 2,
      ]);
    },
  );

  it.each([
    { priority: 1.5 },
    { priority: 'high' },
    { priority: Infinity },
    { priority: NaN },
    { group: 7 },
    { group: {} },
  ])('are refused for %p, with the cause', async (options) => {
    await expect(plainPool().pool.borrow(options as never)).rejects.toMatchObject({
      code: 'POOL_CONFIG_INVALID',
      message: expect.stringContaining(`${Object.keys(options)[0]} is `),
    });
  });
});

describe('targetWaitMillis', () => {
  useFakeClock();

  it('lets a burst queue', async () => {
    const { pool } = plainPool({ maxTotal: 1, targetWaitMillis: 100 });
    const borrows = times(90, () => watch(pool.use(take(10))));
    await advance(1000, 1);
    expect(borrows.filter(({ isPending, error }) => isPending || error)).toEqual([]);
  });

  it('refuses in lasting overload, lower priorities first, and only for the key that has it', async () => {
    const { pool } = keyedPool({ maxTotalPerKey: 1, targetWaitMillis: 100 });
    await Promise.all([pool.borrow('busy'), pool.borrow('calm')]);
    const high = watch(pool.borrow('busy', { priority: 1 }));
    await advance(900, 5);
    const elsewhere = watch(pool.borrow('calm'));
    await advance(190, 5);
    const [low, higher] = [0, 2].map((priority) => watch(pool.borrow('busy', { priority })));
    expect(high.isPending).toBe(true);
    await advance(40, 5);
    expect([high.error?.code, low.error?.code]).toEqual(['POOL_OVERLOADED', 'POOL_OVERLOADED']);
    expect([higher.isPending, elsewhere.isPending]).toEqual([true, true]);
  });

  it("does not shed one group's burst because another is overloaded at its own cap", async () => {
    const { pool } = plainPool({ maxTotal: 4, maxPerGroup: 2, targetWaitMillis: 100 });
    setInterval(() => watch(pool.use(take(40), { group: 'noisy' })), 5);
    await advance(2000, 5);
    const burst = times(12, () => watch(pool.use(take(40), { group: 'quiet' })));
    await advance(300, 5);
    expect(burst).toEqual(times(12, () => ({ isPending: false })));
    expect(pool.stats().rejectedCountByCode.POOL_OVERLOADED).toBeGreaterThan(100);
  });

  it('does not take a slow create for load', async () => {
    const { pool, factory } = plainPool({ targetWaitMillis: 100 });
    factory.before.create = take(5000);
    const borrow = watch(pool.borrow());
    await advance(5000, 25);
    expect(borrow.result).toBeDefined();
  });
});

it(
  `${GROUPS} distinct groups leave memory flat`,
  async () => {
    const pool = new GenericObjectPool({ create: () => ({}), destroy() {} }, { maxPerGroup: 2 });
    let next = 0;
    const useGroupsUpTo = (last: number) =>
      Promise.all(
        times(100, async () => {
          while (next < last) await (await pool.borrow({ group: `user ${next++}` })).release();
        }),
      );
    await useGroupsUpTo(GROUPS / 10);
    const heapBefore = await heapUsed();
    await useGroupsUpTo(GROUPS);
    expect((await heapUsed()) - heapBefore).toBeLessThan(1_000_000);
    expect([pool.stats().borrowedCount, pool.internals.busiest(5).groups]).toEqual([GROUPS, []]);
  },
  30_000 + GROUPS,
);
