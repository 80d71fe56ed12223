import { describe, expect, it, jest } from '@jest/globals';
import { GenericKeyedObjectPool, GenericObjectPool } from 'nestjs-pool/core';
import { ConnectionFactory } from '../nest/fakes.js';
import { pass, watchPool } from './watch-pool.js';

const create = () => ({});
const quiet = { logWriter: { write() {} } };
const ignore = () => {};

function stop(factory: ConnectionFactory) {
  factory.failure = new Error('connect ECONNREFUSED');
  for (const connection of factory.made) connection.die!();
}

describe('a backend that stops', () => {
  it.each(['plain', 'keyed'])(
    'shows in a %s pool with no borrower, and so does its return',
    async (kind) => {
      const factory = new ConnectionFactory();
      const pool: any =
        kind === 'plain' ? new GenericObjectPool(factory) : new GenericKeyedObjectPool(factory);
      const report = watchPool(pool);
      await pool.addObject('acme');
      expect((await report()).troubles).toEqual([]);

      stop(factory);
      await pass(3000);
      expect((await report()).troubles).toMatchObject([
        { isDown: true, detail: expect.stringContaining('connect ECONNREFUSED') },
      ]);

      factory.failure = undefined;
      await pass(3000);
      expect((await report()).troubles).toEqual([]);
    },
  );

  it('shows when it only falls silent', async () => {
    const report = watchPool(new GenericObjectPool({ create: () => new Promise<object>(ignore) }));
    await report();
    await pass(3000);

    expect((await report()).troubles).toMatchObject([
      { isDown: true, title: 'gets no answer from its backend' },
    ]);
  });

  it('for one key does not put the pool down, and that key is not probed', async () => {
    const make = jest.fn(({ key }: any) =>
      key === 'typo' ? Promise.reject(new Error('no such database')) : {},
    );
    const pool = new GenericKeyedObjectPool({ create: make });
    const report = watchPool(pool);
    await pool.use('acme', ignore);
    await pool.use('typo', ignore).catch(ignore);

    expect((await report()).troubles).toMatchObject([
      { isDown: false, title: 'has failed to make objects for "typo"' },
    ]);
    await pass(62_000);
    expect((await report()).troubles).toEqual([]);
    expect(make).toHaveBeenCalledTimes(2);
  });
});

it('leaves the backend alone while nobody looks, and while the pool is paused', async () => {
  const factory = new ConnectionFactory();
  const pool = new GenericObjectPool(factory);
  const report = watchPool(pool);
  await pass(60_000);
  pool.pause();

  expect((await report()).troubles).toMatchObject([{ kind: 'paused' }]);
  expect(factory.made).toEqual([]);
});

it('listens to nothing that happens on each loan', () => {
  const pool = new GenericObjectPool({ create });
  const on = jest.spyOn(pool, 'on');

  watchPool(pool);

  expect(on.mock.calls.map(([event]) => event).sort()).toEqual([
    'abandoned',
    'create',
    'factoryError',
    'reject',
    'suspect',
    'timeout',
  ]);
});

it('keeps calling a pool stuck between its borrowers', async () => {
  const pool = new GenericObjectPool({ create }, { maxTotal: 1, maxWaitMillis: 1000 }, quiet);
  const report = watchPool(pool);
  await pool.borrow({ holder: 'Importer.run' });
  pool.borrow().catch(ignore);
  await pass(5000);
  await report();

  expect((await report()).troubles[0]).toMatchObject({
    title: 'is stuck',
    detail: expect.stringContaining('Importer.run'),
  });
});

it('charts the wait of borrowers that are stuck, and names the holder', async () => {
  const pool = new GenericObjectPool({ create }, { maxTotal: 1 }, quiet);
  const report = watchPool(pool);
  await pool.borrow({ holder: 'Importer.run' });
  pool.borrow().catch(ignore);
  await pass(3000);

  const { history, troubles } = await report();
  expect(history).toEqual([
    [2000, 1, 0, 1, 1000],
    [1000, 1, 0, 1, 2000],
    [0, 1, 0, 1, 3000],
  ]);
  expect(troubles[0].detail).toContain('"Importer.run", held for 3 s');
});

it("counts repeats of a leak, and leads its stack with the app's line", async () => {
  const abandoned = {
    ...quiet,
    removeAbandonedOnMaintenance: true,
    removeAbandonedTimeout: 1,
    logAbandoned: true,
  };
  const pool = new GenericObjectPool({ create }, { maxTotal: 50 }, abandoned);
  const report = watchPool(pool);
  const forgetToRelease = (holder: string) => pool.borrow({ holder });
  await forgetToRelease('rare');
  await pass(3000);
  for (let count = 0; count < 30; count++) await forgetToRelease('frequent');
  await pass(3000);

  const { leaks } = await report();
  expect(leaks.reduce((total, { count }) => total + count, 0)).toBe(31);
  expect(leaks.at(-1)).toMatchObject({ holder: 'rare', kind: 'abandoned' });
  expect(leaks[0].borrowStack).toMatch(/^ +at forgetToRelease /);
});

it('shows no credentials from names, keys, groups or errors', async () => {
  const url = 'postgres://app:hunter2@db/shop';
  const make = ({ key }: any) =>
    key === url ? {} : Promise.reject(new Error(`No route to ${url}`));
  const pool = new GenericKeyedObjectPool(
    { create: make },
    { maxTotalPerKey: 1, perKey: { [url]: {} } },
    { ...quiet, suspectTimeout: 1 },
    { name: url },
  );
  const report = watchPool(pool);
  await pool.borrow(url, { holder: url, group: url });
  pool.borrow(url).catch(ignore);
  await pool.borrow(`${url}2`).catch(ignore);
  await pass(10_000);

  const shown = await report();
  const masked = 'postgres://***@db/shop';
  expect(shown).toMatchObject({
    keys: [{ name: masked }],
    groups: [{ name: masked }],
    leaks: [{ key: masked }],
  });
  expect(JSON.stringify(shown)).not.toContain('hunter2');
});

it('keeps and sends little of 10,000 keys, however long it runs', async () => {
  const make = ({ key }: any) => (key.startsWith('bad') ? Promise.reject(new Error(key)) : {});
  const pool = new GenericKeyedObjectPool({ create: make }, { maxTotal: -1 }, quiet);
  const report = watchPool(pool);
  for (let index = 0; index < 10_000; index++) {
    await pool.borrow(`key ${index}`, { holder: `holder ${index}`, group: `group ${index}` });
    if (index % 10 === 0) await pool.borrow(`bad ${index}`).catch(ignore);
  }
  await pass(320_000);

  const shown = await report();
  expect([shown.history.length, shown.stats.numActive]).toEqual([300, 10_000]);
  expect(JSON.stringify(shown).length).toBeLessThan(12_000);
  const { history, backend } = report.watch as any;
  expect(JSON.stringify([history.samples, [...backend.failures]]).length).toBeLessThan(250_000);
}, 60_000);
