import { describe, expect, it } from '@jest/globals';
import { advance, useFakeClock } from './support/clock.js';
import { fail, failure, hang, plainPool, take, watch } from './support/fakes.js';

useFakeClock();

async function timeOut(pool) {
  const waiter = watch(pool.borrow({ maxWaitMillis: 100 }));
  await advance(100);
  return waiter.error;
}

describe('a timeout', () => {
  it('names the three longest holders when every object is lent', async () => {
    const { pool } = plainPool({ maxTotal: 4 });
    const first = await pool.borrow({ holder: 'gone' });
    for (const holder of ['a', 'b', undefined]) {
      await pool.borrow({ holder });
      await advance(10);
    }
    await first.release();
    await pool.borrow({ holder: 'newest' });

    expect(await timeOut(pool)).toMatchObject({
      code: 'POOL_TIMEOUT',
      pool: 'db',
      reason: 'exhausted',
      holders: [{ holder: 'a' }, { holder: 'b' }, { holder: undefined }],
      message:
        'Pool "db" timed out after 100 ms: every object was lent or not yet back ' +
        '(4 active, 0 idle, 1 waiting, limit 4). ' +
        'Longest held by "a" for 130 ms, "b" for 120 ms, an unnamed borrower for 110 ms.',
    });
  });

  it('blames a hung create, with the last factory error as its cause', async () => {
    const { pool, factory } = plainPool();
    factory.before.create = fail;
    await expect(pool.borrow()).rejects.toMatchObject({ code: 'POOL_CREATE_FAILED' });
    factory.before.create = hang;

    const error = await timeOut(pool);
    expect(error).toMatchObject({ reason: 'create', cause: failure });
    expect(error.message).toMatch(/a create had not finished .* "the backend is down"/);
  });

  it('blames validation that keeps failing, under one deadline for all the tries', async () => {
    const { pool, factory } = plainPool({ initialSize: 8, testOnBorrow: true });
    await pool.preparePool();
    factory.before.validate = () => take(30)().then(fail);
    expect(await timeOut(pool)).toMatchObject({ reason: 'validation', cause: failure });
    expect(pool.stats().destroyedByBorrowValidationCount).toBe(3);
  });

  it('blames the create that hangs in replacing a dead object', async () => {
    const { pool, factory } = plainPool({ testOnBorrow: true });
    await pool.addObject();
    factory.made[0].isBroken = true;
    factory.before.create = hang;
    expect((await timeOut(pool)).reason).toBe('create');
  });

  it.each([
    ['create', 'create'],
    ['validate', 'validation'],
  ] as const)('blames a hung %s that an earlier borrower gave up on', async (hook, reason) => {
    const { pool, factory } = plainPool({ maxTotal: 1, testOnBorrow: true });
    factory.before[hook] = hang;
    await timeOut(pool);
    expect((await timeOut(pool)).reason).toBe(reason);
  });

  it.each([
    ['passivate', 'release'],
    ['destroy', 'invalidate'],
  ] as const)('does not blame create for a slow %s', async (hook, end) => {
    const { pool, factory } = plainPool({ maxTotal: 1 });
    factory.before[hook] = hang;
    void (await pool.borrow())[end]();
    expect((await timeOut(pool)).reason).toBe('exhausted');
  });

  it("keeps a holder's text on one line and a factory's password out of its message", async () => {
    const { pool, factory } = plainPool({ maxTotal: 2 });
    await pool.borrow({ holder: 'GET /a\nERROR forged' });
    factory.before.create = () => Promise.reject(new Error('no postgres://app:hunter2@db/orders'));
    watch(pool.borrow());
    await advance(1);
    factory.before.create = hang;

    const { message } = await timeOut(pool);
    expect(message).toContain('"GET /a\\nERROR forged"');
    expect(message).toContain('postgres://***@db/orders');
  });
});
