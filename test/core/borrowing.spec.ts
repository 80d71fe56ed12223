import { describe, expect, it, jest } from '@jest/globals';
import { GenericObjectPool } from 'nestjs-pool/core';
import { createHook } from 'node:async_hooks';
import { advance, settle, useFakeClock, watchTimers } from './support/clock.js';
import { fail, failure, plainPool, take, times, watch } from './support/fakes.js';

useFakeClock();

describe('a lease', () => {
  it('has no effect on the next holder when it is ended again', async () => {
    const { pool, factory } = plainPool({ maxTotal: 1 });
    const first = await pool.borrow();
    await first.release();
    const second = await pool.borrow();
    factory.calls.length = 0;

    await Promise.all([first.release(), first.invalidate()]);
    const third = watch(pool.borrow());
    await settle();

    expect(factory.calls).toEqual([]);
    expect(second.value.id).toBe(1);
    expect(third.isPending).toBe(true);
    expect(pool.stats()).toMatchObject({ numActive: 1, numIdle: 0, returnedCount: 1 });
  });

  it('gives no value once it has ended, and says why', async () => {
    const lease = await plainPool().pool.borrow({ holder: 'GET /orders' });
    await lease.release();
    expect(() => lease.value).toThrow(
      'Pool "db": the lease of "GET /orders" has ended, because it was released.',
    );
    expect(lease.signal.aborted).toBe(false);
  });

  it('destroys its object once when invalidated twice at once', async () => {
    const { pool, factory } = plainPool();
    const lease = await pool.borrow();
    await Promise.all([lease.invalidate(), lease.invalidate()]);
    expect(factory.made[0].destroyedAs).toEqual(['invalid']);
  });

  it('ends with the block that uses it', async () => {
    const { pool } = plainPool();
    {
      await using lease = await pool.borrow();
      expect(lease.value.id).toBe(1);
    }
    expect(pool.stats()).toMatchObject({ numActive: 0, numIdle: 1 });
  });

  it('is ended by use(), whether the work succeeds or fails', async () => {
    const { pool } = plainPool({ maxTotal: 1 });
    await expect(pool.use(fail)).rejects.toBe(failure);
    await expect(pool.use((fake) => fake.id)).resolves.toBe(1);
    expect(pool.stats()).toMatchObject({ numActive: 0, returnedCount: 2 });
  });

  it('arrives ended, with the cause, if its object dies as it is lent', async () => {
    const { pool, factory } = plainPool({ maxTotal: 1 });
    const kill = () => factory.made[0].context.invalidate(failure);
    pool.on('borrow', kill);
    const work = jest.fn();

    await expect(pool.use(work)).rejects.toMatchObject({ code: 'LEASE_ENDED', cause: failure });
    expect(work).not.toHaveBeenCalled();
    await expect(pool.use((fake) => fake.id)).resolves.toBe(2);
  });
});

describe('a returned object', () => {
  it('is reset before the next borrower gets it', async () => {
    const { pool, factory } = plainPool({ maxTotal: 1 });
    factory.before.passivate = take(50);
    const first = watch(pool.use((fake) => ((fake.isDirty = true), fail())));
    const second = watch(pool.use(({ id, isDirty }) => ({ id, isDirty })));
    await advance(100);
    expect(first.error).toBe(failure);
    expect(second.result).toEqual({ id: 1, isDirty: false });
  });

  it.each([
    [true, 2],
    [false, 1],
  ])('is, with lifo %s, lent in that order', async (lifo, id) => {
    const { pool } = plainPool({ lifo });
    for (const lease of [await pool.borrow(), await pool.borrow()]) await lease.release();
    expect((await pool.borrow()).value.id).toBe(id);
  });

  it('is destroyed when maxIdle are idle already', async () => {
    const { pool, factory } = plainPool({ maxIdle: 1 });
    for (const lease of [await pool.borrow(), await pool.borrow()]) await lease.release();
    expect(factory.made.map((fake) => fake.destroyedAs)).toEqual([[], ['surplus']]);
  });

  it('is told from an equal or a mutated one by its identity', async () => {
    const pool = new GenericObjectPool<{ n: number }>({ create: () => ({ n: 0 }) });
    const [first, second] = [await pool.borrow(), await pool.borrow()];
    const object = first.value;
    object.n++;
    await first.release();
    await second.invalidate();
    expect((await pool.borrow()).value).toBe(object);
  });
});

describe('an uncontended borrow and return', () => {
  it('takes no timer, no stack, one promise and two clock reads', async () => {
    const nothing = () => {};
    const pool = new GenericObjectPool(
      { create: () => ({}), destroy: nothing, passivate: nothing },
      {},
      { removeAbandonedOnBorrow: true },
    );
    await pool.addObject();
    const timers = watchTimers();
    const stacks = jest.spyOn(Error, 'captureStackTrace');
    const clockReads = jest.spyOn(performance, 'now');
    let promises = 0;
    const counter = createHook({ init: (_, type) => (promises += Number(type === 'PROMISE')) });

    counter.enable();
    const borrowed = pool.borrow();
    counter.disable();
    const lease = await borrowed;
    counter.enable();
    void lease.release();
    counter.disable();

    expect([timers.started, stacks.mock.calls.length, promises]).toEqual([0, 0, 1]);
    expect(clockReads).toHaveBeenCalledTimes(2);
    jest.restoreAllMocks();
  });
});

describe('the statistics', () => {
  it('count objects and borrows, and time waits and uses', async () => {
    const { pool } = plainPool({ maxTotal: 1 });
    const borrows = times(2, () => pool.use(take(40)));
    watch(pool.borrow({ maxWaitMillis: 10 }));
    await advance(80);
    await Promise.all(borrows);

    expect(pool.stats()).toEqual({
      rejectedCount: 0,
      rejectedCountByCode: {},
      oldestLeaseMillis: 0,
      oldestWaiterMillis: 0,
      recent: {
        windowMillis: 80,
        borrowedCount: 2,
        peakActive: 1,
        waitMillis: { p50: 10.23, p95: 40, p99: 40 },
        holdMillis: { p50: 40, p95: 40, p99: 40 },
      },
      numActive: 0,
      numIdle: 1,
      numWaiters: 0,
      createdCount: 1,
      createFailedCount: 0,
      destroyedCount: 0,
      borrowedCount: 2,
      returnedCount: 2,
      destroyedByEvictorCount: 0,
      destroyedByBorrowValidationCount: 0,
      abandonedCount: 0,
      timedOutCount: 1,
      meanBorrowWaitTimeMillis: 20,
      maxBorrowWaitTimeMillis: 40,
      meanActiveTimeMillis: 40,
      maxActiveTimeMillis: 40,
    });
  });
});
