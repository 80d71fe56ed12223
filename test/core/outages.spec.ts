import { describe, expect, it, jest } from '@jest/globals';
import { GenericObjectPool } from 'nestjs-pool/core';
import { advance, settle, useFakeClock } from './support/clock.js';
import {
  fail,
  failure,
  FakeFactory,
  hang,
  keyedPool,
  plainPool,
  take,
  times,
  watch,
} from './support/fakes.js';

useFakeClock();

const backoff = { createBackoffMillis: 1000 };

describe('while creates fail', () => {
  it('a borrower is refused with the cause, by an attempt that began after it asked', async () => {
    const { pool, factory } = plainPool(backoff);
    factory.before.create = fail;
    await expect(pool.borrow()).rejects.toMatchObject({
      code: 'POOL_CREATE_FAILED',
      cause: failure,
    });
    const finishAttempt = factory.pauseNext('create');
    const before = times(3, () => watch(pool.borrow()));
    await advance(50);
    const after = watch(pool.borrow());
    await finishAttempt(fail);
    expect(before.map(({ error }) => error.cause)).toEqual(times(3, () => failure));
    expect([after.isPending, factory.count('create')]).toEqual([true, 2]);
    await advance(100);
    expect(after.result).toBeDefined();
  });

  it('a key that is forgotten between borrows still pauses, and slows no other key', async () => {
    const { pool, factory } = keyedPool(backoff);
    factory.before.create = ({ key }) => key === 'dead' && fail();
    void (async () => {
      while (performance.now() < 10_000) await pool.borrow('dead').catch(() => {});
    })();
    await advance(10_000);
    await expect(pool.borrow('well')).resolves.toBeDefined();
    expect(factory.count('create')).toBeLessThan(25);
    await advance(3000);
    expect(pool.keys()).toEqual(['well']);
  });

  it('at a server limit, borrowers share the objects that there are and health is up', async () => {
    const { pool, factory } = plainPool({ ...backoff, maxTotal: 8 });
    // The refusals come first, as they do from a real server.
    factory.before.create = () => (factory.count('create') > 4 ? fail() : take(5)());
    const clients = times(8, () =>
      watch(
        (async () => {
          while (performance.now() < 3000) await pool.use(take(50));
        })(),
      ),
    );
    for (let poll = 0; poll < 31; poll++) {
      await advance(100, 5);
      await expect(pool.internals.probe()).resolves.toBeUndefined();
    }
    expect(clients).toEqual(times(8, () => ({ isPending: false })));
    expect(pool.stats().createFailedCount).toBeLessThan(20);
  });

  it('closing leaves no timer', async () => {
    const { pool, factory } = plainPool(backoff);
    factory.before.create = fail;
    await pool.borrow().catch(() => {});
    await pool.close();
    expect(jest.getTimerCount()).toBe(0);
  });
});

describe('while creates hang', () => {
  it('one that is merely slow still succeeds', async () => {
    const { pool, factory } = plainPool({ ...backoff, maxTotal: 2 });
    factory.before.create = take(15_000);
    const borrows = times(5, () => watch(pool.use(settle)));
    await advance(15_000);
    await advance(100);
    expect(borrows).toEqual(times(5, () => ({ isPending: false })));
  });

  it("a retry that succeeds frees the hung slot, and costs no other key's object", async () => {
    const { pool, factory } = keyedPool({ ...backoff, maxTotal: 3 });
    await pool.addObject('other');
    factory.beforeNext('create', hang);
    const first = watch(pool.borrow('a'));
    const finishRetry = factory.pauseNext('create');
    await advance(2000);
    const second = watch(pool.borrow('a'));
    await finishRetry();
    expect([first.result!.value.key, second.result!.value.key]).toEqual(['a', 'a']);
    expect(pool.stats('other').numIdle).toBe(1);
  });

  it('one that borrows from the pool as it starts does not lose its slot unawares', async () => {
    const { pool, factory } = keyedPool({ ...backoff, maxTotal: 2 });
    await pool.addObject('other');
    const finishDestroy = factory.pauseNext('destroy');
    const signals: AbortSignal[] = [];
    let peak = 0;
    factory.before.create = ({ signal }) => {
      signals.push(signal);
      peak = Math.max(peak, signals.filter(({ aborted }) => !aborted).length);
      if (signals.length === 2) watch(pool.borrow('a'));
      return hang();
    };
    times(2, () => watch(pool.borrow('a')));
    await advance(2000);
    await finishDestroy();
    expect([signals.length, peak]).toEqual([3, 2]);
  });

  it('the pool has all its slots again soon after the network is back', async () => {
    const { pool, factory } = plainPool({ ...backoff, maxTotal: 3 });
    const signals: AbortSignal[] = [];
    factory.before.create = ({ signal }) => (signals.push(signal), hang());
    const borrows = times(3, () => watch(pool.borrow()));
    await advance(5000);
    delete factory.before.create;
    await advance(2000);
    expect(borrows.map(({ result }) => result?.value.id)).toEqual([1, 2, 3]);
    expect(signals.every(({ aborted }) => aborted)).toBe(true);
  });

  it("another key takes a dead key's slots", async () => {
    const { pool, factory } = keyedPool({ ...backoff, maxTotal: 4 });
    factory.before.create = ({ key }) => key === 'dead' && hang();
    times(10, () => watch(pool.borrow('dead')));
    await advance(2000);
    await expect(Promise.all(times(2, () => pool.borrow('well')))).resolves.toHaveLength(2);
  });

  it('health recovers with no borrower to help it', async () => {
    const { pool, factory } = plainPool({ ...backoff, maxTotal: 2, maxWaitMillis: 100 });
    factory.before.create = hang;
    times(2, () => watch(pool.borrow()));
    const during = watch(pool.internals.probe());
    await advance(2500);
    expect(during.isPending).toBe(true);
    delete factory.before.create;
    await expect(pool.internals.probe()).resolves.toBeUndefined();
  });
});

describe('one dead object', () => {
  it('costs a borrower one time limit, and not one for each idle object', async () => {
    const { pool, factory } = plainPool({ initialSize: 8, validateAfterInactivityMillis: 500 });
    await pool.preparePool();
    factory.before.validate = ({ id }) => id <= 8 && hang();
    await advance(500);
    const borrow = watch(pool.borrow());
    await advance(5000);
    expect(borrow.result?.value.id).toBe(9);
  });

  it('has its siblings checked, however recently they were used', async () => {
    const { pool, factory } = plainPool({ initialSize: 2, validateAfterInactivityMillis: 500 });
    await pool.preparePool();
    factory.made[1].isBroken = true;
    factory.made[0].context.invalidate(failure);
    expect((await pool.borrow()).value.id).toBe(3);
  });

  it('is not lent unchecked because a holder kept it unused', async () => {
    const factory = Object.assign(new FakeFactory(), { lastActiveAt: () => 0 });
    const pool = new GenericObjectPool(factory, { validateAfterInactivityMillis: 500 });
    void pool.use(take(600));
    await advance(600);
    factory.made[0].isBroken = true;
    expect((await pool.borrow()).value.id).toBe(2);
  });
});

describe('an error that the factory knows', () => {
  const retireOn = ({ code }) => ({ BROKEN: 'object', DEMOTED: 'all' })[code];
  const throwing = (code) => () => Promise.reject(Object.assign(new Error(code), { code }));

  it.each([
    ['OTHER', 3],
    ['BROKEN', 2],
    ['DEMOTED', 0],
  ])('%s leaves %i of 3 objects, and takes none from its holder', async (code, left) => {
    const factory = Object.assign(new FakeFactory(), { retireOn });
    const pool = new GenericObjectPool(factory, { initialSize: 3 });
    await pool.preparePool();
    const other = await pool.borrow();
    await expect(pool.use(throwing(code))).rejects.toMatchObject({ code });
    expect(other.value.destroyedAs).toEqual([]);
    await other.release();
    expect(factory.alive).toHaveLength(left);
  });

  it('from an old sibling does not retire the objects made since', async () => {
    const { pool, factory } = plainPool();
    const leases = await Promise.all(times(2, () => pool.borrow()));
    leases[0].value.context.retire('all');
    await pool.addObject();
    for (const lease of leases) lease.value.context.retire('all');
    await Promise.all(leases.map((lease) => lease.release()));
    expect(factory.alive).toMatchObject([{ id: 3 }]);
  });
});
