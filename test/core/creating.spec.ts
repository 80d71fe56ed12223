import { describe, expect, it } from '@jest/globals';
import { GenericObjectPool } from 'nestjs-pool/core';
import { advance, settle, useFakeClock, watchTimers } from './support/clock.js';
import { fail, failure, hang, heard, plainPool, take, times, watch } from './support/fakes.js';

useFakeClock();

describe('a failed create', () => {
  it('rejects the borrow with the cause, and is not tried again', async () => {
    const { pool, factory } = plainPool();
    factory.before.create = fail;
    await expect(pool.borrow()).rejects.toMatchObject({
      code: 'POOL_CREATE_FAILED',
      cause: failure,
    });
    await advance(1000);
    expect(factory.count('create')).toBe(1);
    expect(pool.stats().createFailedCount).toBe(1);
  });

  it('rejects each of more borrowers than there are slots, in turn', async () => {
    const { pool, factory } = plainPool({ maxTotal: 2 });
    factory.before.create = fail;
    const borrows = times(10, () => watch(pool.borrow()));
    await settle();
    expect(borrows.map(({ error }) => error.cause)).toEqual(times(10, () => failure));
    expect(factory.count('create')).toBe(10);
  });

  it('costs one waiter its borrow, and the next is served when the factory recovers', async () => {
    const { pool, factory } = plainPool({ maxTotal: 1 });
    const held = await pool.borrow();
    const [first, second] = times(2, () => watch(pool.borrow()));
    factory.beforeNext('create', fail);
    await held.invalidate();
    await settle();
    expect([first.error.cause, second.result?.value.id]).toEqual([failure, 2]);
  });

  it('cannot fail an invalidate, which makes nothing if nobody waits', async () => {
    const { pool, factory } = plainPool();
    const held = await pool.borrow();
    factory.before.create = fail;
    await held.invalidate();
    await advance(1000);
    expect(factory.count('create')).toBe(1);
  });

  it.each<[string, () => unknown]>([
    ['returns null', () => null],
    ['resolves to nothing', async () => {}],
    ['returns a number', () => 7],
    ['rejects with nothing', () => Promise.reject()],
    [
      'throws a string',
      () => {
        throw 'no';
      },
    ],
  ])('frees its slot exactly once when it %s', async (_, misbehave) => {
    const creates = times(3, () => misbehave);
    const pool = new GenericObjectPool<object>(
      { create: () => (creates.pop() ?? Object)(), destroy() {} },
      { maxTotal: 1, blockWhenExhausted: false },
    );
    while (creates.length > 0) {
      await expect(pool.borrow()).rejects.toMatchObject({ code: 'POOL_CREATE_FAILED' });
    }
    await pool.borrow();
    await expect(pool.borrow()).rejects.toMatchObject({ code: 'POOL_EXHAUSTED' });
  });

  it('is what a factory gets for handing out one object twice', async () => {
    const shared = {};
    const destroyed: object[] = [];
    const pool = new GenericObjectPool({ create: () => shared, destroy: (o) => destroyed.push(o) });
    await pool.borrow();
    await expect(pool.borrow()).rejects.toThrow('returned an object already in the pool');
    expect(destroyed).toEqual([]);
  });
});

describe('a new object that does not work', () => {
  it.each([
    [{ testOnCreate: true }, 'validate'],
    [{ testOnBorrow: true }, 'validate'],
    [{}, 'activate'],
  ] as const)('with %j is destroyed when %s fails, and fails that borrow', async (config, hook) => {
    const { pool, factory } = plainPool({ maxTotal: 1, ...config });
    factory.beforeNext(hook, fail);
    const [first, second] = times(2, () => watch(pool.borrow()));
    await settle();
    expect(first.error).toMatchObject({ code: 'POOL_CREATE_FAILED', cause: failure });
    expect(factory.made[0].destroyedAs).toEqual(['invalid']);
    expect(second.result?.value.id).toBe(2);
  });

  it('fails the waiter for whom it replaces an invalidated one', async () => {
    const { pool, factory } = plainPool({ maxTotal: 1, testOnCreate: true });
    const held = await pool.borrow();
    const waiter = pool.borrow();
    factory.before.validate = (fake) => (fake.isBroken = true);
    void held.invalidate();
    await expect(waiter).rejects.toThrow('validate() returned false');
    await settle();
    expect(pool.stats()).toMatchObject({ numIdle: 0, destroyedCount: 2 });
  });

  it('is never lent if it reports its death while it is being made', async () => {
    const { pool, factory } = plainPool();
    factory.beforeNext('create', ({ invalidate }) => invalidate(failure));
    await expect(pool.borrow()).rejects.toMatchObject({ cause: failure });
    expect(factory.made[0].destroyedAs).toEqual(['invalid']);
  });

  it('is destroyed if addObject() cannot reset it', async () => {
    const { pool, factory } = plainPool({ maxTotal: 1 });
    factory.beforeNext('passivate', fail);
    await expect(pool.addObject()).rejects.toMatchObject({ cause: failure });
    expect(pool.stats()).toMatchObject({ numActive: 0, numIdle: 0, destroyedCount: 1 });
    expect((await pool.borrow()).value.id).toBe(2);
  });

  it('is looked for by testOnCreate once for each creation, on every path', async () => {
    const { pool, factory } = plainPool({ testOnCreate: true });
    await pool.addObject();
    await Promise.all(times(2, () => pool.use(settle)));
    await pool.use(settle);
    expect(factory.calls.filter((call) => call.startsWith('validate'))).toEqual([
      'validate 1',
      'validate 2',
    ]);
  });
});

describe('a hook that outlives its time limit', () => {
  it('has its create aborted, its slot freed and its late object destroyed', async () => {
    const { pool, factory } = plainPool({ maxTotal: 1, createTimeoutMillis: 100 });
    factory.beforeNext('create', take(300));
    const [first, second] = times(2, () => watch(pool.borrow()));
    await advance(300);
    const [served, late] = factory.made;
    expect(first.error.message).toContain('within createTimeoutMillis (100 ms)');
    expect(second.result?.value).toBe(served);
    expect([late.context.signal.aborted, served.context.signal.aborted]).toEqual([true, false]);
    expect(late.destroyedAs).toEqual(['invalid']);
  });

  it('has its late object destroyed before a close that the destroy itself asks for', async () => {
    const { pool, factory } = plainPool({ createTimeoutMillis: 100 });
    let closed;
    factory.before.create = take(200);
    factory.before.destroy = () => ((closed = watch(pool.close())), take(50)());
    watch(pool.borrow());
    await advance(249);
    expect(closed.isPending).toBe(true);
    await advance(1);
    expect([closed.isPending, factory.made.length, factory.alive]).toEqual([false, 1, []]);
  });

  it('lets a factory replace the signal of its context', async () => {
    const { signal } = new AbortController();
    const create = (context) => ({ ...Object.assign(context, { signal }) });
    expect((await new GenericObjectPool({ create }).borrow()).value.signal).toBe(signal);
  });

  it('aborts the signal of a factory that is given a copy of its context', async () => {
    const copies = [];
    const create = (context) => (copies.push({ ...context }, Object.create(context)), hang());
    watch(new GenericObjectPool({ create }, { createTimeoutMillis: 100 }).borrow());
    await advance(99);
    expect(copies.map(({ signal }) => signal.aborted)).toEqual([false, false]);
    await advance(1);
    expect(copies.map(({ signal }) => signal.aborted)).toEqual([true, true]);
  });

  it.each([
    ['passivate', 'release'],
    ['destroy', 'invalidate'],
  ] as const)('keeps the slot of a hung %s until then, and no longer', async (hook, end) => {
    const { pool, factory } = plainPool({ maxTotal: 1, hookTimeoutMillis: 100 });
    const errors = heard(pool, 'factoryError');
    factory.beforeNext(hook, hang);
    const ended = watch((await pool.borrow())[end]());
    const waiter = watch(pool.borrow());
    await advance(99);
    expect(factory.made).toHaveLength(1);
    await advance(1);
    expect([ended, waiter.result?.value.id]).toEqual([{ isPending: false }, 2]);
    expect(errors).toMatchObject([{ hook }]);
  });
});

describe('a factory that hands out one object again and again', () => {
  it('cannot have it lent twice, even after it has come late once', async () => {
    const object = {};
    let calls = 0;
    const create = () => (calls++ > 0 ? object : take(200)().then(() => object));
    const pool = new GenericObjectPool({ create, destroy: take(50) }, { createTimeoutMillis: 100 });
    watch(pool.borrow());
    await advance(210);
    const first = watch(pool.borrow());
    await advance(50);
    const second = watch(pool.borrow());
    await settle();
    expect([first.result!.value, second.error.code]).toEqual([object, 'POOL_CREATE_FAILED']);
  });

  it.each(times(8, (ticks) => ticks))(
    'has it destroyed once, when asked %i ticks into its destroy',
    async (ticks) => {
      const object = {};
      let destroys = 0;
      const pool = new GenericObjectPool({
        create: () => object,
        destroy: async () => destroys++,
      });
      void (await pool.borrow()).invalidate();
      for (let left = ticks; left > 0; left--) await Promise.resolve();
      watch(pool.borrow());
      await settle();
      expect(destroys).toBe(1);
    },
  );
});

describe('objects made ahead of need', () => {
  it('keep the process alive until their create has timed out', async () => {
    const timers = watchTimers();
    const { pool, factory } = plainPool({ initialSize: 1, createTimeoutMillis: 300 });
    factory.before.create = hang;
    const prepared = watch(pool.preparePool());
    await advance(299);
    expect(timers.keepProcessAlive()).toBe(true);
    await advance(1);
    expect([prepared.error.code, timers.keepProcessAlive()]).toEqual(['POOL_CREATE_FAILED', false]);
  });

  it('number initialSize after preparePool()', async () => {
    const { pool } = plainPool({ initialSize: 3, minIdle: 1 });
    await pool.preparePool();
    await pool.preparePool();
    expect(pool.stats().numIdle).toBe(3);
  });

  it.each([
    [2, 2],
    [-1, 5],
  ])('stay within maxIdle %i and the cap when added at once', async (maxIdle, expected) => {
    const { pool } = plainPool({ maxTotal: 5, maxIdle });
    await Promise.all(times(10, () => pool.addObject()));
    expect(pool.stats()).toMatchObject({ numIdle: expected, createdCount: expected });
  });

  it('stay within the cap while borrowers compete with the top-up', async () => {
    const { pool, factory } = plainPool({ maxTotal: 4, minIdle: 3, maxUses: 2 });
    factory.before.create = factory.before.destroy = take(30);
    const work = times(40, (index) => take(index * 20)().then(() => pool.use(take(50))));
    await advance(5000, 10);
    await Promise.all(work);
    expect(factory.peak).toBe(4);
    expect(pool.stats().numIdle).toBeGreaterThanOrEqual(3);
  });

  it('are tried less and less often while the factory fails, and made when it recovers', async () => {
    const { pool, factory } = plainPool({ minIdle: 2 });
    factory.before.create = fail;
    await advance(1000);
    expect(factory.count('create')).toBeGreaterThanOrEqual(3);
    expect(factory.count('create')).toBeLessThanOrEqual(4);
    await advance(59_000, 50);
    expect(factory.count('create')).toBeLessThanOrEqual(30);
    delete factory.before.create;
    await advance(5000);
    expect(pool.stats().numIdle).toBe(2);
  });

  it('are tried less and less often when they die as soon as they are made', async () => {
    const { pool, factory } = plainPool({ minIdle: 1 });
    pool.on('create', () => setTimeout(() => factory.made.at(-1)!.context.invalidate(), 1));
    await advance(60_000, 50);
    expect(factory.made.length).toBeGreaterThan(10);
    expect(factory.made.length).toBeLessThanOrEqual(30);
  });

  it('are not made at all without background work', async () => {
    const { factory } = plainPool({ minIdle: 2, timeBetweenEvictionRunsMillis: -1 });
    await advance(60_000);
    expect(factory.calls).toEqual([]);
  });
});
