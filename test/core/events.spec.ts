import { describe, expect, it, jest } from '@jest/globals';
import { advance, settle, useFakeClock } from './support/clock.js';
import { fail, failure, heard, keyedPool, plainPool, take, watch } from './support/fakes.js';

useFakeClock();

describe('events', () => {
  it("follow an object's life", async () => {
    const { pool, factory } = keyedPool();
    const events = (['create', 'borrow', 'return', 'destroy'] as const).map((e) => heard(pool, e));
    factory.before.create = take(10);
    const work = pool.use('a', take(20), { holder: 'job' });
    await advance(30);
    await work;
    await pool.close();
    expect(events.flat()).toEqual([
      { key: 'a', createMillis: 10 },
      { key: 'a', holder: 'job', waitMillis: 10 },
      { key: 'a', holder: 'job', heldMillis: 20 },
      { key: 'a', reason: 'closed' },
    ]);
  });

  it('tell of a wait and how it ended, and not of a borrow served at once', async () => {
    const { pool } = plainPool({ maxTotal: 1, maxWaitMillis: 10 });
    const [waits, timeouts] = [heard(pool, 'wait'), heard(pool, 'timeout')];
    await pool.addObject();
    await pool.borrow();
    const waiter = watch(pool.borrow({ holder: 'late' }));
    await advance(10);
    expect(await Promise.all(waits.map(({ ended }) => ended))).toEqual([{ error: waiter.error }]);
    expect(timeouts).toEqual([{ holder: 'late', error: waiter.error }]);
  });

  it('carry the errors of hooks, which never reach the one who ends a lease', async () => {
    const { pool, factory } = plainPool();
    const errors = heard(pool, 'factoryError');
    const leases = [await pool.borrow(), await pool.borrow()];
    factory.before.passivate = factory.before.destroy = fail;
    await leases[0].release();
    await leases[1].invalidate();
    expect(errors).toEqual(
      ['passivate', 'destroy', 'destroy'].map((hook) => ({ hook, error: failure })),
    );
  });
});

describe('a listener', () => {
  it('that fails harms neither the borrow nor the other listeners', async () => {
    const { pool } = plainPool();
    pool.on('borrow', fail).on('listenerError', fail);
    pool.on('borrow', () => {
      throw failure;
    });
    const [borrows, errors] = [heard(pool, 'borrow'), heard(pool, 'listenerError')];
    await pool.use(settle);
    expect([borrows.length, errors.length]).toEqual([1, 2]);
  });

  it('hears nothing once removed', async () => {
    const listener = jest.fn();
    await plainPool().pool.on('borrow', listener).off('borrow', listener).use(settle);
    expect(listener).not.toHaveBeenCalled();
  });

  it('is refused if the event is unknown or it is no function', () => {
    const { pool } = plainPool();
    expect(() => pool.on('error' as never, fail)).toThrow('"error" is not an event');
    expect(() => pool.on('borrow', undefined as never)).toThrow('The listener is undefined');
  });

  it('tell of the end of a wait before the borrower goes on', async () => {
    const { pool } = plainPool();
    const order: string[] = [];
    pool.on('wait', ({ ended }) => ended.then(() => order.push('ended')));
    await pool.use(() => order.push('work'));
    expect(order).toEqual(['ended', 'work']);
  });
});
