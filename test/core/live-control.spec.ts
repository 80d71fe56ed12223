import { describe, expect, it, jest } from '@jest/globals';
import { GenericObjectPool } from 'nestjs-pool/core';
import { advance, settle, useFakeClock } from './support/clock.js';
import {
  fail,
  hang,
  heard,
  keyedPool,
  plainPool,
  thrownBy,
  times,
  watch,
} from './support/fakes.js';

useFakeClock();

describe('reconfigure()', () => {
  it('serves waiters at once when the pool grows, from a value as an environment spells it', async () => {
    const { pool } = plainPool({ maxTotal: 1 });
    const changes = heard(pool, 'reconfigure');
    const borrows = times(4, () => watch(pool.borrow()));
    await settle();
    pool.reconfigure({ maxTotal: ' 3 ' });
    await settle();
    expect(borrows.map(({ isPending }) => isPending)).toEqual([false, false, false, true]);
    expect(pool.config).toMatchObject({ maxTotal: 3, maxIdle: 3 });
    expect(changes).toEqual([{ changed: ['maxTotal', 'maxIdle'] }]);
  });

  it('shrinks by destroying idle objects now and lent ones as they return, and fails nobody', async () => {
    const { pool, factory } = plainPool({ maxTotal: 4, initialSize: 4 });
    await pool.preparePool();
    const leases = await Promise.all(times(3, () => pool.borrow()));
    pool.reconfigure({ maxTotal: 1 });
    const waiter = watch(pool.borrow());
    await settle();
    expect([factory.alive.length, leases.some(({ signal }) => signal.aborted)]).toEqual([3, false]);

    await Promise.all([leases[0].release(), leases[1].release()]);
    expect([factory.alive.length, waiter.isPending]).toEqual([1, true]);
    await leases[2].release();
    expect([waiter.result!.value, factory.made.length]).toEqual([factory.alive[0], 4]);
  });

  it.each([
    [{ maxTotal: 2, lifo: 'maybe' }, 'lifo'],
    [{ maxTotal: 2, maxTotl: 3 }, 'Did you mean maxTotal?'],
    [{ maxTotal: 1 }, 'minIdle is 2, but must not exceed maxTotal (1)'],
    [{ maxTotl: undefined }, 'is not an option'],
    ['maxTotal=2', 'must be an object'],
    [undefined, 'must be an object'],
  ])('refuses %j and leaves everything as it was', (changes, fault) => {
    const { pool } = plainPool({ minIdle: 2 });
    const events = heard(pool, 'reconfigure');
    const before = pool.config;
    expect(thrownBy(() => pool.reconfigure(changes as never))).toMatchObject({
      code: 'POOL_CONFIG_INVALID',
      message: expect.stringContaining(fault),
    });
    pool.reconfigure({});
    expect([pool.config, events]).toEqual([before, []]);
  });

  it('keeps earlier changes, skips what is unset, and takes null for the default', () => {
    const { pool } = plainPool({ maxTotal: 3, maxUses: 5 });
    pool.reconfigure({ maxWaitMillis: '2s' });
    pool.reconfigure({ maxTotal: '', maxWaitMillis: undefined, maxUses: null });
    expect(pool.config).toMatchObject({ maxTotal: 3, maxWaitMillis: 2000, maxUses: -1 });
  });

  it('takes null for the default of initialSize too', () => {
    const { pool } = plainPool({ initialSize: 4, minIdle: 1 });
    pool.reconfigure({ initialSize: null });
    expect(pool.config.initialSize).toBe(1);
  });

  it("reads both spellings of a key's limit as it does at start-up", () => {
    const perKey = { a: { maxTotal: 1, maxTotalPerKey: 2 } };
    const { pool } = keyedPool();
    pool.reconfigure({ perKey });
    const started = keyedPool({ perKey }).pool;
    expect([pool, started].map(({ config }) => config.perKey.a.maxTotal)).toEqual([1, 1]);
  });

  it('starts the maintenance that new settings need, for the objects that exist', async () => {
    const { pool, factory } = plainPool();
    await pool.addObject();
    pool.reconfigure({ maxLifetimeMillis: 1000, minIdle: 1 });
    expect(pool.config.timeBetweenEvictionRunsMillis).toBe(500);
    await advance(1200);
    expect(factory.made.map(({ destroyedAs }) => destroyedAs)).toEqual([['expired'], []]);
  });

  it('leaves each waiter the deadline that it came with', async () => {
    const { pool } = plainPool({ maxTotal: 1, maxWaitMillis: 100 });
    await pool.borrow();
    const early = watch(pool.borrow());
    pool.reconfigure({ maxWaitMillis: 20 });
    const late = watch(pool.borrow());
    await advance(20);
    expect([early.isPending, late.error?.code]).toEqual([true, 'POOL_TIMEOUT']);
    await advance(80);
    expect(early.error?.code).toBe('POOL_TIMEOUT');
  });

  it('merges perKey key by key, in either spelling', async () => {
    const { pool } = keyedPool({
      maxTotalPerKey: 1,
      perKey: { a: { maxTotalPerKey: 1, maxWaiters: 7 }, b: { maxTotal: 3 } },
    });
    const borrows = times(2, () => watch(pool.borrow('a')));
    pool.reconfigure({ perKey: { a: { maxTotal: 2 }, c: { minIdle: 1 } } });
    await advance(100);
    expect(borrows.map(({ isPending }) => isPending)).toEqual([false, false]);
    expect(pool.config.perKey).toMatchObject({
      a: { maxTotal: 2, maxWaiters: 7 },
      b: { maxTotal: 3 },
    });
    expect(pool.stats('c').numIdle).toBe(1);
    pool.reconfigure({ perKey: { b: null } });
    expect(Object.keys(pool.config.perKey)).toEqual(['a', 'c']);
  });
});

describe('a paused pool', () => {
  it('moves its borrowers to new objects in a planned switchover, and fails none', async () => {
    const { pool, factory } = plainPool({ initialSize: 2, minIdle: 1 });
    const events = [heard(pool, 'pause'), heard(pool, 'resume')];
    await pool.preparePool();
    const holder = await pool.borrow();
    times(2, () => pool.pause());
    const waiter = watch(pool.borrow());
    await pool.clear({ lent: true });
    expect(holder.value.destroyedAs).toEqual([]);
    await holder.release();
    await advance(5000);
    expect([pool.paused, waiter.isPending, factory.alive]).toEqual([true, true, []]);

    pool.resume();
    await settle();
    expect([waiter.result!.value.id, events]).toEqual([3, [[{}], [{}]]]);
  });

  it('leaves no borrower waiting for a create that hangs on the old server', async () => {
    const { pool, factory } = plainPool();
    factory.beforeNext('create', hang);
    const waiter = watch(pool.borrow());
    pool.pause();
    await pool.clear({ lent: true });
    pool.resume();
    await settle();
    expect([waiter.result!.value.id, factory.count('create')]).toEqual([1, 2]);
  });

  it('fails nobody for a create that fails meanwhile, and tries again when it resumes', async () => {
    const { pool, factory } = plainPool();
    factory.beforeNext('create', fail);
    const waiter = watch(pool.borrow());
    pool.pause();
    await advance(1000);
    expect([waiter.isPending, factory.count('create')]).toEqual([true, 1]);
    pool.resume();
    await settle();
    expect([waiter.result!.value.id, factory.count('create')]).toEqual([1, 2]);
  });

  it('times borrowers out as usual and says why, and is down once it has for a whole wait', async () => {
    const { pool } = plainPool({ maxWaitMillis: 100, targetWaitMillis: 5 });
    await advance(1000);
    pool.pause();
    const waiter = watch(pool.borrow());
    await advance(99);
    await expect(pool.internals.probe()).resolves.toBeUndefined();
    await advance(1);
    expect(waiter.error).toMatchObject({
      code: 'POOL_TIMEOUT',
      message: expect.stringContaining('it is paused'),
    });
    await expect(pool.internals.probe()).resolves.toBe('POOL_EXHAUSTED');
  });

  it('serves the oldest waiter of any key first when it resumes', async () => {
    const { pool } = keyedPool({ maxTotal: 1 });
    await pool.addObject('b');
    pool.pause();
    const borrows = ['a', 'b'].map((key) => watch(pool.borrow(key)));
    pool.resume();
    await settle();
    expect(borrows.map(({ isPending }) => isPending)).toEqual([false, true]);
  });
});

it("clear() takes lent: 'false' for false", async () => {
  const { pool, factory } = plainPool();
  await pool.use(() => pool.clear({ lent: 'false' as never }));
  expect(factory.alive).toHaveLength(1);
});

describe('revoke()', () => {
  it('destroys the object, tells its holder and serves a waiter, and does nothing the second time', async () => {
    const { pool, factory, log } = keyedPool({ maxTotal: 2 });
    const events = heard(pool, 'revoked');
    const [first, second] = [await pool.borrow('a', { holder: 'first' }), await pool.borrow('b')];
    const waiter = watch(pool.borrow('a'));
    const [{ id }] = pool.holders();
    expect([await pool.revoke(String(id)), await pool.revoke(id)]).toEqual([true, false]);
    await settle();

    expect(first.signal.reason.message).toContain('revoked by pool.revoke()');
    expect([second.signal.aborted, waiter.result!.signal.aborted]).toEqual([false, false]);
    expect(factory.made[0].destroyedAs).toEqual(['abandoned']);
    expect([events, log]).toMatchObject([
      [{ id, holder: 'first' }],
      [expect.stringContaining('"first"')],
    ]);
    await expect(pool.revoke('first')).rejects.toMatchObject({ code: 'POOL_CONFIG_INVALID' });
  });
});

describe("a pool's place in an app", () => {
  it('warns of a misspelt budget, and says where a misplaced one belongs', () => {
    const log: string[] = [];
    const factory = { create: () => ({}) };
    const logWriter = { write: (text) => log.push(text) };
    new GenericObjectPool(factory, {}, { logWriter }, { budgt: {} } as never);
    expect(log).toEqual([
      expect.stringContaining('"budgt" is not an option. Did you mean budget?'),
    ]);
    const error = thrownBy(() => new GenericObjectPool(factory, { budget: {} } as never));
    expect(error.message).toContain('It belongs beside');
  });

  it('leaves no timer if its budget refuses it', () => {
    const budget = { join: () => JSON.parse('') };
    const build = () =>
      new GenericObjectPool({ create: () => ({}) }, { minIdle: 1 }, null, { budget });
    expect(build).toThrow('JSON');
    expect(jest.getTimerCount()).toBe(0);
  });

  it('asks its budget for no more than its borrowers lacked', async () => {
    let seen;
    const member = { usageChanged: () => seen.setPermits(seen.usage().desired) };
    const budget = { join: (pool) => ((seen = pool), member) } as never;
    const pool = new GenericObjectPool({ create: () => ({}) }, {}, undefined, { budget });
    await pool.use(settle);
    expect(seen.usage()).toMatchObject({ size: 1, demand: 0, desired: 1 });
  });
});
