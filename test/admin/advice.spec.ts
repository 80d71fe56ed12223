import { describe, expect, it } from '@jest/globals';
import { GenericKeyedObjectPool } from 'nestjs-pool/core';
import { sizeFor } from '../../lib/admin/advice/load.js';
import { create, quiet, Simulation } from './simulation.js';
import { pass, sleep } from './watch-pool.js';

const between = (low: number, high: number) =>
  expect.closeTo((low + high) / 2, -Math.log10(high - low + 1));

it.each([
  [0, 1],
  [1, 4],
  [5, 10],
  [10, 17],
  [100, 119],
])('a load of %d erlangs needs %d objects for 95% to be served at once', (load, size) => {
  expect(sizeFor(load)).toBe(size);
});

describe.each([1, 2, 3])('under random arrivals, with seed %d', (seed) => {
  // 25 a second for 400 ms each is 10 erlangs, which needs 17 objects.
  const tenErlangs = (maxTotal: number) =>
    Simulation.of({ maxTotal }, seed).arrivals('GET /orders', 25, 400);

  it.each([2, 8, 10])('a pool of %d is too small for ten erlangs', async (maxTotal) => {
    expect(await tenErlangs(maxTotal).finalAdviceAfter(70)).toMatchObject({
      verdict: 'too-small',
      size: between(15, 19),
    });
  });

  it.each([15, 17, 30])('a pool of %d fits', async (maxTotal) => {
    expect((await tenErlangs(maxTotal).finalAdviceAfter(70)).verdict).toBe('fits');
  });

  it('a pool of 100 is too large, but not before a minute has shown it', async () => {
    const simulation = tenErlangs(100);

    expect((await simulation.adviceAfter(30)).verdict).toBe('fits');
    expect(await simulation.finalAdviceAfter(40)).toMatchObject({
      verdict: 'too-large',
      size: between(17, 26),
    });
  });

  it('taking the advice ends the timeouts, and the advice', async () => {
    const simulation = tenErlangs(4);
    const { size } = await simulation.adviceAfter(60);

    simulation.pool.reconfigure({ maxTotal: size });
    expect((await simulation.adviceAfter(2)).verdict).toBe('unknown');
    const { timedOutCount } = simulation.pool.stats();

    expect((await simulation.finalAdviceAfter(65)).verdict).toBe('fits');
    expect(simulation.pool.stats().timedOutCount).toBe(timedOutCount);
  });

  it('names the rare slow route that fills the pool, not the frequent one that waits', async () => {
    const advice = await Simulation.of({ maxTotal: 8 }, seed)
      .arrivals('GET /orders', 30, 20)
      .arrivals('GET /reports', 2, () => 5000)
      .finalAdviceAfter(70);

    expect(advice).toMatchObject({ verdict: 'held-too-long', size: between(12, 22) });
    expect(advice.text).toMatch(/^Held too long: "GET \/reports" has (8|9)\d% /);
  });

  it('does not blame a slow route that takes little of the pool', async () => {
    const simulation = tenErlangs(8).every(20_000, () => simulation.use('GET /reports', 15_000));

    expect((await simulation.finalAdviceAfter(70)).verdict).toBe('too-small');
  });

  it('calls a pool too small when every hold is long, as with browsers', async () => {
    const advice = await Simulation.of({ maxTotal: 2, maxWaitMillis: 20_000 }, seed)
      .arrivals('Pdf.render', 1, () => 5000)
      .finalAdviceAfter(120);

    expect(advice).toMatchObject({ verdict: 'too-small', size: between(8, 12) });
  });
});

it('names a route that never returns its objects before the pool is full, and after', async () => {
  const simulation = Simulation.of({ maxTotal: 12 }).arrivals('GET /orders', 10, 20);
  simulation.every(15_000, () => simulation.use('GET /export', Infinity));
  const leak = {
    verdict: 'held-too-long',
    size: undefined,
    text: expect.stringContaining('"GET /export"'),
  };

  expect(await simulation.adviceAfter(100)).toEqual(leak);
  expect(simulation.pool.stats().timedOutCount).toBe(0);
  expect(await simulation.finalAdviceAfter(200)).toEqual(leak);
});

it.each([0, 0.2])(
  'does not tell a pool that several routes have leaked dry to grow, at %d borrows a second',
  async (rate) => {
    const simulation = Simulation.of({ maxTotal: 5 });
    for (const route of 'abcde') void simulation.use(route, Infinity);
    if (rate) simulation.arrivals('GET /orders', rate, 20);

    expect(await simulation.finalAdviceAfter(42)).toEqual({
      verdict: 'held-too-long',
      text: expect.stringContaining('none has come back for 4'),
    });
  },
);

it('lets one object be kept for good', async () => {
  const simulation = Simulation.of({ maxTotal: 4 }).arrivals('GET /orders', 10, 20);
  void simulation.use('Listener.start', Infinity);

  expect((await simulation.finalAdviceAfter(70)).verdict).toBe('fits');
});

it.each([6, 16, 50])('asks for an object for each of %d consumers', async (count) => {
  const advice = await Simulation.of({ maxTotal: 4, maxWaitMillis: 30_000 })
    .consumers(count, 100)
    .finalAdviceAfter(20);

  expect(advice).toMatchObject({ verdict: 'too-small', size: count });
});

it('sizes for a rush that the average would hide', async () => {
  const simulation = Simulation.of({ maxTotal: 5, maxWaitMillis: 500 });
  // 50 a second for 200 ms each is 10 erlangs, for 6 seconds in every 60.
  let ticks = 0;
  simulation.every(20, () => ticks++ % 3000 < 300 && simulation.use('POST /orders', 200));

  expect(await simulation.finalAdviceAfter(40)).toMatchObject({ verdict: 'too-small', size: 17 });
});

it('does not blame the size for a backend that is down', async () => {
  const down = { create: () => Promise.reject(new Error('refused')) };
  const advice = await Simulation.of({ maxTotal: 2 }, 1, down)
    .arrivals('GET /orders', 10, 20)
    .finalAdviceAfter(20);

  expect(advice).toEqual({
    verdict: 'unknown',
    text: expect.stringContaining('no size would cure'),
  });
});

it('does not blame the size for a pause', async () => {
  const simulation = Simulation.of({ maxTotal: 6 }).arrivals('GET /orders', 10, 20);
  simulation.pool.pause();
  expect((await simulation.adviceAfter(10)).verdict).toBe('unknown');

  simulation.pool.resume();

  expect((await simulation.finalAdviceAfter(10)).verdict).toBe('fits');
});

it("points to a key's own limit while the pool has room", async () => {
  const pool = new GenericKeyedObjectPool(
    { create },
    { maxTotalPerKey: 2, maxWaitMillis: 2000 },
    quiet,
  );
  const advice = await new Simulation(pool)
    .arrivals('GET /orders', 25, 400, { key: 'acme' })
    .arrivals('GET /orders', 1, 20, { key: 'globex' })
    .finalAdviceAfter(20);

  expect(advice).toEqual({
    verdict: 'other-limit',
    text: expect.stringMatching(/"acme".*maxTotalPerKey/),
  });
});

const slowToMake = { create: () => sleep(200).then(create) };

it("calls a keyed pool too small when its keys keep taking each other's slots", async () => {
  const simulation = new Simulation(new GenericKeyedObjectPool(slowToMake, { maxTotal: 8 }, quiet));
  for (let key = 0; key < 20; key++) simulation.arrivals('GET /orders', 1, 20, { key: `k${key}` });
  expect(await simulation.adviceAfter(30)).toEqual({
    verdict: 'too-small',
    text: expect.stringContaining('for its keys'),
  });

  simulation.pool.reconfigure({ maxTotal: 64 });
  await pass(60_000);
  const { createdCount } = simulation.pool.stats();

  // Few are lent at once, but each of the 20 keys needs an object or two of its own.
  expect((await simulation.finalAdviceAfter(60)).size).toEqual(between(20, 50));
  expect(simulation.pool.stats().createdCount - createdCount).toBeLessThan(20);
});

it('points to maxIdle when it throws away what the next borrower needs', async () => {
  const advice = await Simulation.of({ maxTotal: 20, maxIdle: 0 }, 1, slowToMake)
    .arrivals('GET /orders', 5, 20)
    .finalAdviceAfter(30);

  expect(advice).toEqual({ verdict: 'other-limit', text: expect.stringContaining('maxIdle') });
});

it("points to a group's limit while the pool has room", async () => {
  const advice = await Simulation.of({ maxTotal: 20, maxPerGroup: 2 })
    .arrivals('GET /orders', 25, 400, { group: 'acme' })
    .finalAdviceAfter(20);

  expect(advice).toEqual({
    verdict: 'other-limit',
    text: expect.stringMatching(/"acme".*maxPerGroup/),
  });
});

it('says nothing of an unused pool', async () => {
  expect((await Simulation.of({ maxTotal: 50 }).finalAdviceAfter(120)).verdict).toBe('unknown');
});

it.each([
  [{}, /would not help\. Raise minIdle if/],
  [{ maxPerGroup: 10 }, /Look at maxPerGroup, or raise minIdle if/],
])('names only the limits that a pool with %j has', async (config, text) => {
  const simulation = Simulation.of({ maxTotal: 20, ...config }, 1, slowToMake);
  for (let count = 0; count < 19; count++) void simulation.use('GET /orders', 20);

  const advice = await simulation.arrivals('GET /orders', 1, 20).finalAdviceAfter(10);

  expect(advice.text).toMatch(text);
});

it('says over what time borrowers waited', async () => {
  const simulation = Simulation.of({ maxTotal: 4 }).consumers(8, 100);

  expect((await simulation.finalAdviceAfter(20)).text).toContain('on average in the last 20 s');
});
