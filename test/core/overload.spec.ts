import { describe, expect, it, jest } from '@jest/globals';
import { Logger } from '@nestjs/common';
import { GenericKeyedObjectPool } from 'nestjs-pool/core';
import { getEventListeners } from 'node:events';
import { Waiter } from '../../lib/core/engine/wait-queue.js';
import { Link } from '../../lib/core/utils/linked-list.js';
import { logBackgroundErrors } from '../../lib/module/pool-log.js';
import { advance, settle, useFakeClock, watchTimers } from './support/clock.js';
import { fail, hang, heapUsed, keyedPool, plainPool, times } from './support/fakes.js';

const CROWD = 100_000;
const KEYS = Number(process.env.POOL_KEYS ?? 100_000);
/** A leak of 12 bytes for each borrower or key would exceed this. */
const NOISE_BYTES = 1_000_000;
const byHand = { timeBetweenEvictionRunsMillis: -1 };

/** Starts borrows, and keeps nothing of them but a tally of those that fail. */
function crowd(size: number, borrow: (index: number) => Promise<unknown>) {
  const tally = { rejected: 0 };
  const onRejected = () => tally.rejected++;
  for (let index = 0; index < size; index++) borrow(index).catch(onRejected);
  return tally;
}

/** Node keeps up to 5 MB after its first crowd of aborts, with no pool involved. */
async function growNodesSignalTables() {
  const controllers = times(CROWD, () => new AbortController());
  for (const { signal } of controllers) signal.addEventListener('abort', () => {});
  while (controllers.length > 0) controllers.pop()!.abort('left');
  await heapUsed();
}

describe(`${CROWD} queued borrowers`, () => {
  useFakeClock();

  async function fullPool() {
    const { pool } = plainPool({ ...byHand, maxTotal: 1, maxWaitMillis: 100 });
    const held = await pool.borrow();
    return { pool, held, timers: watchTimers(), heapBefore: await heapUsed() };
  }

  it('that time out share one timer, and leave nothing behind', async () => {
    const { pool, held, timers, heapBefore } = await fullPool();
    const { signal } = new AbortController();
    const tally = crowd(CROWD, () => pool.borrow({ signal }));
    expect(getEventListeners(signal, 'abort')).toHaveLength(1);
    await advance(100);

    expect([tally.rejected, timers.started, jest.getTimerCount()]).toEqual([CROWD, 1, 0]);
    expect(getEventListeners(signal, 'abort')).toEqual([]);
    expect((await heapUsed()) - heapBefore).toBeLessThan(NOISE_BYTES);
    await held.release();
    expect(pool.stats()).toMatchObject({ numWaiters: 0, numIdle: 1, timedOutCount: CROWD });
  });

  it('that abort, newest first and each by its own signal, leave nothing behind', async () => {
    await growNodesSignalTables();
    const { pool, timers, heapBefore } = await fullPool();
    const controllers = times(CROWD, () => new AbortController());
    const tally = crowd(CROWD, (index) => pool.borrow({ signal: controllers[index].signal }));
    while (controllers.length > 0) controllers.pop()!.abort('left');
    await settle();

    expect([tally.rejected, timers.started, jest.getTimerCount()]).toEqual([CROWD, 1, 0]);
    expect((await heapUsed()) - heapBefore).toBeLessThan(2 * NOISE_BYTES);
    expect(pool.stats().numWaiters).toBe(0);
  });
});

it("keeps nothing of a borrow's signal once the borrow is served", async () => {
  const { pool } = plainPool();
  const borrow = ({ signal } = new AbortController()) =>
    [pool.borrow({ signal }), new WeakRef(signal)] as const;
  const [borrowed, signal] = borrow();
  const lease = await borrowed;
  await new Promise((resolve) => setImmediate(resolve));
  globalThis.gc!();
  expect([signal.deref(), lease.value.id]).toEqual([undefined, 1]);
});

describe('the work for each borrower does not grow with the pool or the crowd', () => {
  useFakeClock();

  /** Counts the times that the pool steps along, or reads from, any of its lists. */
  async function countListReads(run: () => Promise<unknown>) {
    let reads = 0;
    const fields = ['value', 'next', 'previous'];
    const spied = [Link, Waiter].flatMap(({ prototype }) =>
      fields.map((field) => [prototype, field] as const),
    );
    for (const [prototype, field] of spied) {
      const slot = Symbol(field);
      Object.defineProperty(prototype, field, {
        configurable: true,
        get() {
          reads++;
          return this[slot];
        },
        set(value) {
          this[slot] = value;
        },
      });
    }
    await run();
    for (const [prototype, field] of spied) delete prototype[field];
    return reads;
  }

  it.each<[string, (size: number) => Promise<unknown>]>([
    [
      'when a crowd times out or is refused by a pool as large',
      async (size) => {
        const { pool } = plainPool({ ...byHand, maxTotal: size, maxWaiters: size });
        await Promise.all(times(size, () => pool.borrow()));
        crowd(2 * size, () => pool.borrow());
        await advance(30_000, 30_000);
      },
    ],
    [
      'when every borrower has a group and a priority of its own',
      (size) => {
        const { pool } = plainPool({ ...byHand, maxTotal: 2 });
        return Promise.all(
          times(size, (index) => pool.use(() => {}, { group: `g${index}`, priority: index })),
        );
      },
    ],
    [
      'when a burst meets a pool without a cap',
      (size) => {
        const { pool } = plainPool({ ...byHand, maxTotal: -1 });
        return Promise.all(times(size, () => pool.borrow()));
      },
    ],
    [
      'when every borrower has a key of its own and creates hang',
      async (size) => {
        const { pool, factory } = keyedPool({ ...byHand, maxTotal: size, maxWaiters: size });
        factory.before.create = hang;
        crowd(3 * size, (index) => pool.borrow(`key ${index}`));
        await advance(60_000, 30_000);
      },
    ],
  ])('%s', async (_, overload) => {
    const small = await countListReads(() => overload(100));
    const large = await countListReads(() => overload(1000));
    expect(small).toBeGreaterThan(100);
    expect(large / small).toBeLessThan(11);
  });
});

describe('the log', () => {
  useFakeClock();

  it('is not flooded by a storm of leaks, and says how much it left out', async () => {
    const { pool, log } = plainPool(
      { maxTotal: 100, maxWaitMillis: -1 },
      { removeAbandonedOnMaintenance: true, removeAbandonedTimeout: '100ms', logAbandoned: true },
    );
    crowd(1000, () => pool.borrow());
    await advance(2000, 50);
    const written = log.length;
    expect([pool.stats().abandonedCount, written <= 10]).toEqual([1000, true]);

    await advance(60_000, 60_000);
    await pool.borrow();
    await advance(150);
    expect(log.at(-1)).toContain(`${1000 - written} earlier messages were suppressed`);
  });

  it('gets ten lines of a thousand failed creates, which hide no other failure', async () => {
    const warn = jest.spyOn(Logger.prototype, 'warn').mockImplementation(() => {});
    const { pool, factory } = plainPool();
    logBackgroundErrors(pool);
    const held = await pool.borrow();
    factory.before.create = factory.before.passivate = fail;
    const tally = crowd(1000, () => pool.borrow());
    await advance(10_000);
    await held.release();

    const lines = warn.mock.calls.map((call) => JSON.stringify(call).match(/\w+ failed/)![0]);
    warn.mockRestore();
    expect([tally.rejected, lines]).toEqual([
      1000,
      [...times(10, () => 'create failed'), 'passivate failed'],
    ]);
  });
});

describe(`${KEYS} distinct keys`, () => {
  it(
    'leave memory flat',
    async () => {
      const pool = new GenericKeyedObjectPool({ create: ({ key }) => ({ key }), destroy() {} });
      let nextKey = 0;
      const useKeysUpTo = (last: number) =>
        Promise.all(
          times(100, async () => {
            while (nextKey < last) await (await pool.borrow(`tenant ${nextKey++}`)).release();
          }),
        );
      await useKeysUpTo(KEYS / 10);
      const heapBefore = await heapUsed();
      await useKeysUpTo(KEYS);

      expect((await heapUsed()) - heapBefore).toBeLessThan(NOISE_BYTES);
      expect([pool.keys().length, pool.stats().createdCount]).toEqual([64, KEYS]);
      await pool.close();
    },
    30_000 + KEYS,
  );
});
