import { describe, expect, it, jest } from '@jest/globals';
import { advance, settle, useFakeClock, watchTimers } from './support/clock.js';
import { hang, plainPool, take, times, watch } from './support/fakes.js';

useFakeClock();

describe('close()', () => {
  it('rejects waiters and later calls at once, and waits for the holder', async () => {
    const { pool, factory } = plainPool({ maxTotal: 1 });
    const held = await pool.borrow();
    const waiters = times(2, () => pool.borrow());
    const closing = watch(pool.close());
    for (const call of [...waiters, pool.borrow(), pool.addObject(), pool.evict()].map(
      watch<unknown>,
    )) {
      await settle();
      expect(call.error.code).toBe('POOL_CLOSED');
    }
    expect([closing.isPending, held.value.id]).toEqual([true, 1]);

    await held.release();
    await settle();
    expect([closing.isPending, jest.getTimerCount()]).toEqual([false, 0]);
    expect(factory.made[0].destroyedAs).toEqual(['closed']);
  });

  it('ends at its deadline, destroys what is still lent and names the holder', async () => {
    const { pool, factory, log } = plainPool();
    const leaked = await pool.borrow({ holder: 'GET /leak' });
    const closing = watch(pool.close({ timeoutMillis: '100ms' }));
    await advance(99);
    expect(closing.isPending).toBe(true);
    await advance(1);
    expect([closing.isPending, leaked.signal.aborted]).toEqual([false, true]);
    expect(factory.made[0].destroyedAs).toEqual(['closed']);
    expect(log).toEqual([expect.stringContaining('at shutdown: held by "GET /leak"')]);
  });

  it('may be called again, and the shorter deadline applies to both calls', async () => {
    const { pool } = plainPool();
    await pool.borrow();
    const calls = [-1, 50].map((timeoutMillis) => watch(pool.close({ timeoutMillis })));
    await advance(50);
    await pool.close();
    expect(calls.map(({ isPending }) => isPending)).toEqual([false, false]);
    expect(jest.getTimerCount()).toBe(0);
  });

  it('destroys an object whose return overlaps it', async () => {
    const { pool, factory } = plainPool();
    factory.before.passivate = take(50);
    void (await pool.borrow()).release();
    watch(pool.close());
    await advance(50);
    expect([factory.made[0].destroyedAs, pool.stats().numIdle]).toEqual([['closed'], 0]);
  });

  it('gives up on a hook at the deadline, and starts none but destroy after it', async () => {
    const { pool, factory } = plainPool({ testOnReturn: true, hookTimeoutMillis: -1 });
    factory.before.validate = take(200);
    void (await pool.borrow()).release();
    const closing = watch(pool.close({ timeoutMillis: 100 }));
    await advance(100);
    expect(closing.isPending).toBe(false);
    await advance(100);
    expect(factory.calls.slice(2)).toEqual(['validate 1', 'destroy 1']);
  });

  it('gives up on a reset that a revoked holder sets off at the deadline', async () => {
    const { pool, factory } = plainPool({ hookTimeoutMillis: -1 });
    const [first, second] = [await pool.borrow(), await pool.borrow()];
    first.signal.addEventListener('abort', () => void second.release());
    factory.before.passivate = hang;
    const closing = watch(pool.close({ timeoutMillis: 100 }));
    await advance(100);
    expect([closing.isPending, factory.alive]).toEqual([false, []]);
  });

  it('waits for a hung destroy no longer than hookTimeoutMillis', async () => {
    const { pool, factory } = plainPool({ hookTimeoutMillis: 300 });
    await pool.addObject();
    factory.before.destroy = hang;
    const closing = watch(pool.close({ timeoutMillis: 100 }));
    await advance(300);
    expect([closing.isPending, jest.getTimerCount()]).toEqual([false, 0]);
  });

  it.each(['borrow', 'addObject'] as const)(
    'aborts the create of a %s, and destroys its object on arrival',
    async (call) => {
      const { pool, factory } = plainPool();
      const finishCreate = factory.pauseNext('create');
      const outcome = watch<unknown>(pool[call]());
      await pool.close();
      await finishCreate();
      expect(outcome.error.code).toBe('POOL_CLOSED');
      expect(factory.made[0].context.signal.aborted).toBe(true);
      expect(factory.made[0].destroyedAs).toEqual(['closed']);
    },
  );

  it('waits for the destroy of an object that was delivered a moment before', async () => {
    const { pool, factory } = plainPool();
    factory.before.destroy = take(50);
    watch(pool.borrow());
    const alive = watch(pool.close().then(() => factory.alive));
    await advance(50);
    expect(alive.result).toEqual([]);
  });

  it('waits for the destroy of an object that came too late for its create', async () => {
    const { pool, factory } = plainPool({ createTimeoutMillis: 10 });
    factory.before.create = factory.before.destroy = take(50);
    watch(pool.borrow());
    await advance(60);
    const alive = watch(pool.close().then(() => factory.alive));
    await advance(40);
    expect(alive.result).toEqual([]);
  });

  it('may be called by the factory in the middle of a create', async () => {
    const { pool, factory } = plainPool();
    factory.before.create = () => (void pool.close(), hang());
    await expect(pool.borrow()).rejects.toMatchObject({ code: 'POOL_CLOSED' });
    await pool.close();
    expect(jest.getTimerCount()).toBe(0);
  });
});

describe('the process', () => {
  it('is kept alive only by a waiting borrower or a close in progress', async () => {
    const timers = watchTimers();
    const { pool, factory } = plainPool({ maxTotal: 1, minIdle: 1, testWhileIdle: true });
    const held = await pool.borrow();
    expect([jest.getTimerCount() > 0, timers.keepProcessAlive()]).toEqual([true, false]);

    const waiter = pool.borrow({ maxWaitMillis: -1 });
    expect(timers.keepProcessAlive()).toBe(true);
    await held.release();
    await (await waiter).release();
    expect(timers.keepProcessAlive()).toBe(false);

    const finishDestroy = factory.pauseNext('destroy');
    void pool.close({ timeoutMillis: 0 });
    await advance(10);
    expect(timers.keepProcessAlive()).toBe(true);
    await finishDestroy();
    expect(jest.getTimerCount()).toBe(0);
  });
});
