import { describe, expect, it, jest } from '@jest/globals';
import { getEventListeners } from 'node:events';
import { advance, settle, useFakeClock } from './support/clock.js';
import { fail, failure, hang, plainPool, take, times, watch } from './support/fakes.js';

useFakeClock();

describe('a waiter gets a new object at once', () => {
  const throwFailure = () => {
    throw failure;
  };

  it.each<[string, object, (held, factory, pool) => unknown]>([
    ['the lent one is invalidated', {}, (held) => held.invalidate()],
    ['the lent one is invalidated and maxIdle is 0', { maxIdle: 0 }, (held) => held.invalidate()],
    ['the lent one dies', {}, (held) => held.value.context.invalidate()],
    ['the lent one is used up', { maxUses: 1 }, (held) => held.release()],
    [
      'the lent one fails its check on return',
      { testOnReturn: true },
      (held) => ((held.value.isBroken = true), held.release()),
    ],
    [
      'the check on return throws',
      { testOnReturn: true },
      (held, factory) => (factory.beforeNext('validate', throwFailure), held.release()),
    ],
    [
      'the reset fails',
      {},
      (held, factory) => (factory.beforeNext('passivate', fail), held.release()),
    ],
    [
      'the destroy of an invalidated one throws',
      {},
      (held, factory) => (factory.beforeNext('destroy', throwFailure), held.invalidate()),
    ],
    [
      'the lent one is reclaimed',
      { timeBetweenEvictionRunsMillis: -1 },
      (_held, _factory, pool) => (jest.advanceTimersByTime(1000), pool.evict()),
    ],
  ])('when %s', async (_, config, happen) => {
    const abandoned = { removeAbandonedOnMaintenance: true, removeAbandonedTimeout: 1 };
    const { pool, factory } = plainPool({ maxTotal: 1, ...config }, abandoned);
    const held = await pool.borrow();
    const waiter = watch(pool.borrow());

    await happen(held, factory, pool);
    await settle();

    expect(waiter.result?.value.id).toBe(2);
    expect(factory.count('destroy')).toBe(1);
    expect(pool.stats()).toMatchObject({ numActive: 1, numIdle: 0, numWaiters: 0 });
  });
});

describe('waiters', () => {
  it('are served oldest first, and a newcomer does not overtake them', async () => {
    const { pool } = plainPool({ maxTotal: 1 });
    const held = await pool.borrow();
    const order: number[] = [];
    const borrows = times(3, (index) => pool.use(() => order.push(index)));
    void held.release();
    await Promise.all([pool.use(() => order.push(3)), ...borrows]);
    expect(order).toEqual([0, 1, 2, 3]);
  });

  it('are both served when one object is returned and another invalidated', async () => {
    const { pool } = plainPool({ maxTotal: 2 });
    const [first, second] = [await pool.borrow(), await pool.borrow()];
    const waiters = times(2, () => pool.borrow());
    await Promise.all([first.release(), second.invalidate()]);
    expect((await Promise.all(waiters)).map(({ value }) => value.id)).toEqual([1, 3]);
  });

  it('are all served when maxIdle is 0', async () => {
    const { pool, factory } = plainPool({ maxTotal: 2, maxIdle: 0 });
    await Promise.all(times(50, () => pool.use(settle)));
    expect(pool.stats()).toMatchObject({ borrowedCount: 50, numIdle: 0 });
    expect(factory.peak).toBe(2);
  });

  it('take a returned object without waiting for the one being made', async () => {
    const { pool, factory } = plainPool({ maxTotal: 2 });
    const held = await pool.borrow();
    const finishCreate = factory.pauseNext('create');
    const waiter = pool.borrow();
    await held.release();
    expect((await waiter).value.id).toBe(1);
    await finishCreate();
    expect(pool.stats().numIdle).toBe(1);
  });

  it('do not wait behind a hung create that an earlier borrower gave up on', async () => {
    const { pool, factory } = plainPool({ maxTotal: 2, maxWaitMillis: 50 });
    factory.beforeNext('create', hang);
    watch(pool.borrow());
    await advance(50);
    expect((await pool.borrow()).value.id).toBe(1);
  });
});

describe('the limits on queueing', () => {
  it('turn away at once the borrows that find the queue full', async () => {
    const { pool } = plainPool({ maxTotal: 1, maxWaiters: 10 });
    await pool.borrow();
    const borrows = times(1000, () => watch(pool.borrow()));
    expect(pool.stats().numWaiters).toBe(10);
    await settle();
    expect(borrows.filter(({ error }) => error?.code === 'POOL_QUEUE_FULL')).toHaveLength(990);
  });

  it('do not count a borrow whose object is being made', async () => {
    const { pool, factory } = plainPool({ maxTotal: 2, maxWaiters: 1 });
    factory.before.create = hang;
    const borrows = times(4, () => watch(pool.borrow()));
    await settle();
    expect(borrows.map(({ isPending }) => isPending)).toEqual([true, true, true, false]);
    expect(pool.stats().numWaiters).toBe(3);
  });

  it.each([
    [{ blockWhenExhausted: false }, 'POOL_EXHAUSTED'],
    [{ maxWaitMillis: 0 }, 'POOL_TIMEOUT'],
    [{ maxWaiters: 0 }, 'POOL_QUEUE_FULL'],
  ])("with %j let a borrow create, but not wait behind another's create", async (config, code) => {
    const { pool, factory } = plainPool({ maxTotal: 1, ...config });
    const finishCreate = factory.pauseNext('create');
    const first = pool.borrow();
    await expect(pool.borrow()).rejects.toMatchObject({ code });
    await finishCreate();
    expect((await first).value.id).toBe(1);
  });
});

describe('an aborted borrow', () => {
  it('rejects with the reason at once, and the returned object ends up idle', async () => {
    const { pool } = plainPool({ maxTotal: 1 });
    const held = await pool.borrow();
    const controller = new AbortController();
    const waiter = pool.borrow({ signal: controller.signal });
    controller.abort(failure);
    void held.release();
    await expect(waiter).rejects.toBe(failure);
    expect(pool.stats()).toMatchObject({ numActive: 0, numIdle: 1, numWaiters: 0 });
  });

  it('takes nothing if it was aborted beforehand', async () => {
    const { pool, factory } = plainPool();
    await expect(pool.borrow({ signal: AbortSignal.abort(failure) })).rejects.toBe(failure);
    expect(factory.calls).toEqual([]);
  });

  it('keeps its lease if it was served first', async () => {
    const controller = new AbortController();
    const lease = await plainPool().pool.borrow({ signal: controller.signal });
    expect(getEventListeners(controller.signal, 'abort')).toEqual([]);
    controller.abort();
    expect(lease.value.id).toBe(1);
  });

  it('is refused, and leaves no waiter, if the controller is given for its signal', async () => {
    const { pool } = plainPool();
    await expect(pool.borrow({ signal: new AbortController() as never })).rejects.toThrow(
      'signal is an object, but must be an AbortSignal',
    );
    await settle();
    expect(pool.stats()).toMatchObject({ numActive: 0, numWaiters: 0 });
  });
});

describe('a borrow that times out', () => {
  it.each([
    ['later', 200],
    ['on the same tick', 50],
  ])('is not given an object that comes back %s', async (_, heldMillis) => {
    const { pool } = plainPool({ maxTotal: 1 });
    const held = await pool.borrow();
    const waiter = watch(pool.borrow({ maxWaitMillis: 50 }));
    setTimeout(() => void held.release(), heldMillis);
    await advance(200);
    expect(waiter.error.code).toBe('POOL_TIMEOUT');
    expect(pool.stats()).toMatchObject({ numActive: 0, numIdle: 1, numWaiters: 0 });
    expect((await pool.borrow()).value.id).toBe(1);
  });

  it.each(['create', 'activate', 'validate'] as const)(
    'does so on time in a slow %s, and the object joins the pool',
    async (hook) => {
      const { pool, factory } = plainPool({ maxWaitMillis: 50, testOnBorrow: true });
      factory.beforeNext(hook, take(400));
      const waiter = watch(pool.borrow());
      await advance(49);
      expect(waiter.isPending).toBe(true);
      await advance(1);
      expect(waiter.error.code).toBe('POOL_TIMEOUT');
      await advance(350);
      expect(pool.stats()).toMatchObject({ numIdle: 1, destroyedCount: 0 });
      expect(factory.calls.at(-1)).toBe('passivate 1');
    },
  );

  it("does so on its own schedule behind another borrower's long create", async () => {
    const { pool, factory } = plainPool({ maxTotal: 1 });
    factory.before.create = take(20_000);
    const first = watch(pool.borrow());
    const second = watch(pool.borrow({ maxWaitMillis: '0.5s' }));
    await advance(500);
    expect([first.isPending, second.error.code]).toEqual([true, 'POOL_TIMEOUT']);
  });

  it('never does so with -1, nor early with a limit too long for a timer', async () => {
    const { pool } = plainPool({ maxTotal: 1, timeBetweenEvictionRunsMillis: -1 });
    await pool.borrow();
    const waiters = [-1, '40d'].map((maxWaitMillis) => watch(pool.borrow({ maxWaitMillis })));
    await advance(39 * 24 * 3600_000);
    expect(waiters.map(({ isPending }) => isPending)).toEqual([true, true]);
    await advance(24 * 3600_000);
    expect(waiters.map(({ isPending }) => isPending)).toEqual([true, false]);
  });
});
