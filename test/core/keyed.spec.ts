import { describe, expect, it } from '@jest/globals';
import { advance, settle, useFakeClock } from './support/clock.js';
import { fail, failure, hang, keyedPool, take, times, watch } from './support/fakes.js';

useFakeClock();

describe('a key', () => {
  it.each(['__proto__', 'constructor', 'toString', 'undefined', '0', ' ', 'é\n\0'])(
    'may be %j',
    async (key) => {
      const { pool } = keyedPool({ maxTotalPerKey: 2, perKey: { other: { maxTotal: 1 } } });
      const leases = [await pool.borrow(key), await pool.borrow(key)];
      expect(leases.map(({ value }) => value.key)).toEqual([key, key]);
      expect([pool.keys(), pool.stats(key).numActive]).toEqual([[key], 2]);
    },
  );

  it.each([undefined, null, '', 7, {}])('may not be %j', async (key) => {
    const { pool } = keyedPool();
    for (const call of [() => pool.borrow(key as never), () => pool.addObject(key as never)]) {
      await expect(call()).rejects.toMatchObject({ code: 'POOL_KEY_REQUIRED' });
    }
  });

  it('has its own cap, which perKey overrides', async () => {
    const perKey = JSON.parse('{ "big": { "maxTotal": "3" }, "__proto__": { "maxTotal": 1 } }');
    const { pool } = keyedPool({ maxTotalPerKey: 2, perKey });
    const keys = ['big', 'usual', '__proto__'];
    for (const key of keys) times(4, () => watch(pool.borrow(key)));
    await settle();
    expect(keys.map((key) => pool.stats(key).numActive)).toEqual([3, 2, 1]);
    expect(pool.stats()).toMatchObject({ numActive: 6, numWaiters: 6 });
  });

  it('keeps its cap while its only object is still being made or destroyed', async () => {
    const { pool, factory } = keyedPool({ maxTotalPerKey: 1, maxWaitMillis: 10 });
    factory.before.create = factory.before.destroy = take(50);
    const tryEvery = setInterval(() => watch(pool.borrow('a').then((l) => l.invalidate())), 15);
    await advance(500, 5);
    clearInterval(tryEvery);
    expect([factory.peak, factory.made.length > 2]).toEqual([1, true]);
  });

  it('is forgotten once it has nothing, however it came to that', async () => {
    const { pool, factory } = keyedPool({ maxTotal: 1, maxWaiters: 1 });
    factory.beforeNext('create', fail);
    await expect(pool.borrow('failed')).rejects.toMatchObject({ cause: failure });
    const held = await pool.borrow('held');
    watch(pool.borrow('timed out', { maxWaitMillis: 10 }));
    watch(pool.borrow('refused'));
    await pool.addObject('not added');
    pool.stats('asked about');
    await advance(10);
    expect(pool.keys()).toEqual(['held']);
    await held.invalidate();
    expect(pool.keys()).toEqual([]);
  });

  it('has a queue limit of its own, beside that of the pool', async () => {
    const { pool, factory } = keyedPool({ maxTotalPerKey: 1, maxWaitersPerKey: 2, maxWaiters: 3 });
    factory.before.create = hang;
    const borrows = ['a', 'b'].map((key) => times(4, () => watch(pool.borrow(key))));
    await settle();
    const refused = borrows.map((ofKey) => ofKey.filter(({ error }) => error).length);
    expect(refused).toEqual([1, 2]);
    expect(borrows[1][2].error.code).toBe('POOL_QUEUE_FULL');
  });
});

describe('at the total cap', () => {
  it('exactly one idle object gives way, the least recently used', async () => {
    const { pool, factory } = keyedPool({ maxTotal: 3 });
    for (const key of ['a', 'b', 'c', 'a', 'd']) await pool.use(key, settle);
    expect(factory.made.map((fake) => fake.destroyedAs)).toEqual([[], ['evicted'], [], []]);
    expect([pool.keys(), factory.peak]).toEqual([['a', 'c', 'd'], 3]);
  });

  it('nothing gives way for a key that is at its own cap', async () => {
    const { pool, factory } = keyedPool({ maxTotal: 2, maxTotalPerKey: 1 });
    await pool.addObject('idle');
    await pool.borrow('full');
    watch(pool.borrow('full'));
    await settle();
    expect(factory.count('destroy')).toBe(0);
  });

  it.each<[string, (held, pool) => unknown]>([
    ['is returned', (held) => held.release()],
    ['is invalidated', (held) => held.invalidate()],
    ['is cleared', (held, pool) => pool.clear('a', { lent: true }).then(() => held.release())],
  ])("the slot moves to a waiting key when another's object %s", async (_, happen) => {
    const { pool, factory } = keyedPool({ maxTotal: 1, maxTotalPerKey: -1 });
    const held = await pool.borrow('a');
    const waiter = watch(pool.borrow('b'));
    await happen(held, pool);
    await settle();
    expect([waiter.result?.value.key, factory.peak]).toEqual(['b', 1]);
  });

  it('the oldest waiter of any key is served first', async () => {
    const { pool } = keyedPool({ maxTotal: 1 });
    const keys = ['a', 'a', 'b', 'a', 'c', 'b', 'b', 'd', 'e', 'c', 'a'];
    const order: number[] = [];
    await Promise.all(keys.map((key, index) => pool.use(key, () => order.push(index))));
    expect(order).toEqual(keys.map((_, index) => index));
  });

  it.each([
    ['passes', undefined],
    ['fails', fail],
  ])('a borrow waits for the only idle object to leave its test, which %s', async (_, outcome) => {
    const { pool, factory } = keyedPool({ maxTotal: 1, testWhileIdle: true });
    await pool.addObject('a');
    const finishTest = factory.pauseNext('validate');
    void pool.evict();
    const waiter = watch(pool.borrow('b'));
    await settle();
    expect([waiter.isPending, factory.count('destroy')]).toEqual([true, 0]);
    await finishTest(outcome);
    expect([waiter.result?.value.key, factory.count('destroy')]).toEqual(['b', 1]);
  });

  it('200 tenants share ten slots, and a very busy one starves none', async () => {
    const { pool, factory } = keyedPool({ maxTotal: 10, maxTotalPerKey: 2, maxWaitMillis: 1000 });
    factory.before.create = factory.before.destroy = take(2);
    const work = (key) => pool.use(key, (fake) => take(5)().then(() => fake.key));
    const busy = times(50, async () => {
      while (performance.now() < 400) expect(await work('busy')).toBe('busy');
    });
    const tenants = times(200, (index) => `tenant ${index}`);
    const served = watch(Promise.all(tenants.map(work)));
    await advance(400, 1);
    expect(served.result).toEqual(tenants);
    await advance(200);
    await Promise.all(busy);
    expect(factory.peak).toBe(10);
    expect(pool.keys().length).toBeLessThanOrEqual(10);
  });
});

describe('one key', () => {
  it('that is full does not block another', async () => {
    const { pool } = keyedPool({ maxTotalPerKey: 1 });
    await pool.borrow('a');
    const blocked = watch(pool.borrow('a'));
    expect((await pool.borrow('b')).value.key).toBe('b');
    expect(blocked.isPending).toBe(true);
  });

  it('whose create fails rejects only its own waiter, and frees both its slots', async () => {
    const { pool, factory } = keyedPool({ maxTotal: 1, maxTotalPerKey: 1 });
    factory.beforeNext('create', fail);
    const borrows = ['a', 'b', 'a'].map((key) => watch(pool.use(key, (fake) => fake.key)));
    await settle();
    expect(borrows.map(({ result, error }) => result ?? error.cause)).toEqual([failure, 'b', 'a']);
  });

  it("gets its object back from a test that its borrower didn't wait for", async () => {
    const { pool, factory } = keyedPool({ testWhileIdle: true });
    await pool.addObject('a');
    const finishTest = factory.pauseNext('validate');
    void pool.evict();
    expect((await pool.borrow('a')).value.id).toBe(2);
    await finishTest();
    expect((await pool.borrow('a')).value.id).toBe(1);
  });

  it('can be cleared alone', async () => {
    const { pool, factory } = keyedPool();
    await Promise.all(['a', 'a', 'b'].map((key) => pool.addObject(key)));
    await pool.clear('a');
    expect(factory.alive).toMatchObject([{ key: 'b' }]);
    await pool.clear();
    expect(pool.keys()).toEqual([]);
  });

  it('is stocked from the start if perKey gives it a minimum, and others once in use', async () => {
    const { pool } = keyedPool({ minIdlePerKey: 1, perKey: { vip: { minIdle: 2 } } });
    await pool.borrow('a');
    await advance(2000);
    expect(['vip', 'a', 'unused'].map((key) => pool.stats(key).numIdle)).toEqual([2, 1, 0]);
  });

  it("whose top-up hangs does not hold up another's", async () => {
    const { pool, factory } = keyedPool({ perKey: { dead: { minIdle: 1 }, well: { minIdle: 1 } } });
    factory.before.create = ({ key }) => key === 'dead' && hang();
    await advance(100);
    await pool.borrow('well');
    await advance(2000);
    expect(pool.stats('well').numIdle).toBe(1);
  });

  it('names in a timeout its own holders if it is full, and otherwise those of every key', async () => {
    const { pool } = keyedPool({ maxTotal: 2, maxTotalPerKey: 1, maxWaitMillis: 10 });
    for (const key of ['a', 'b']) await pool.borrow(key);
    const waiters = ['b', 'c'].map((key) => watch(pool.borrow(key)));
    await advance(10);
    const named = waiters.map(({ error }) => error.holders.map(({ key }) => key));
    expect(named).toEqual([['b'], ['a', 'b']]);
  });
});
