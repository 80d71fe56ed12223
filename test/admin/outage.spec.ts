import { describe, expect, it } from '@jest/globals';
import { GenericKeyedObjectPool, GenericObjectPool } from 'nestjs-pool/core';
import { Gate } from '../nest/fakes.js';
import { fakeBudget } from './fake-budget.js';
import { create, quiet, Simulation } from './simulation.js';
import { pass, sleep, watchPool } from './watch-pool.js';

const NO_SIZE = { verdict: 'unknown', text: expect.stringContaining('no size would cure') };
const ignore = () => {};

/** A server that can stop or freeze, for every key or for one. Its factory has a database's defaults. */
class Server {
  private fault?: { key?: string; gate?: Gate };

  readonly factory = {
    defaults: { testOnBorrow: true, validateAfterInactivityMillis: 500, createBackoffMillis: 1000 },
    create: ({ key }: any) => this.answer(key).then(() => ({ key })),
    validate: ({ key }: any) => this.answer(key).then(() => true),
  };

  stop(key?: string) {
    this.fault = { key };
  }

  freeze(key?: string) {
    this.fault = { key, gate: new Gate() };
  }

  recover() {
    this.fault?.gate?.open();
    this.fault = undefined;
  }

  async answer(key?: string) {
    const { fault } = this;
    if (!fault || (fault.key && fault.key !== key)) return;
    if (!fault.gate) throw new Error('connect ECONNREFUSED');
    await fault.gate.opened;
  }

  pool(config: object = {}): any {
    const limits = { maxTotal: 10, maxWaitMillis: 3000, createTimeoutMillis: 3000, ...config };
    return new GenericObjectPool(this.factory, limits, quiet);
  }

  keyedPool(): any {
    const limits = {
      maxTotal: 6,
      maxTotalPerKey: 3,
      maxWaitMillis: 3000,
      createTimeoutMillis: 3000,
    };
    return new GenericKeyedObjectPool(this.factory, limits, quiet);
  }
}

/** What a page that is open for so long shows, second by second. */
async function look(report: ReturnType<typeof watchPool>, seconds: number) {
  const shown = [];
  while (shown.length < seconds) {
    await pass(1000);
    const { troubles, advice } = await report();
    shown.push({ isDown: troubles.some(({ isDown }) => isDown), advice, troubles });
  }
  return shown;
}

it("advice does not take an outage's backlog for the peak of the load", async () => {
  const server = new Server();
  const pool = server.pool({ maxWaitMillis: 60_000, createTimeoutMillis: 60_000 });
  const simulation = new Simulation(pool);
  simulation.every(200, () => simulation.use('GET /orders', 150));
  await pass(6000);
  server.freeze();
  await pool.clear({ lent: true });
  await pass(15_000);
  server.recover();

  const advice = await simulation.finalAdviceAfter(20);
  expect(pool.stats().recent.peakActive).toBe(10);
  expect(advice).toMatchObject({ verdict: 'fits', size: 3 });
});

describe.each(['stop', 'freeze'] as const)('when the server does %s', (fault) => {
  describe.each([
    ['heavy', 40, {}],
    ['light', 0.5, {}],
    ['patient', 10, { maxWaitMillis: 60_000, createTimeoutMillis: 60_000 }],
    ['shed', 40, { maxWaiters: 2 }],
  ])('under %s load', (_, rate, config) => {
    it.each([true, false])('advice learns nothing from it. Page open: %s', async (isOpen) => {
      const server = new Server();
      const pool = server.pool(config);
      const simulation = new Simulation(pool);
      // A full pool and many creates just before are what made an outage look like load.
      for (let count = 0; count < 10; count++) void simulation.use('GET /orders', 50);
      await pass(6000);

      server[fault]();
      simulation.arrivals('GET /orders', rate, 20);
      if (isOpen) {
        for (const { advice } of (await look(simulation.report, 15)).slice(6)) {
          expect(advice).toEqual(NO_SIZE);
        }
      } else await pass(15_000);
      server.recover();
      await pass(4000);

      for (const { advice } of await look(simulation.report, 30)) {
        expect(['unknown', 'fits']).toContain(advice.verdict);
      }
      expect((await simulation.finalAdviceAfter(0)).text).not.toContain('no size would cure');
    });
  });

  it.each(['acme', 'globex'])('a keyed pool asked for %s is down until it answers', async (key) => {
    const server = new Server();
    const simulation = new Simulation(server.keyedPool());
    for (const each of ['acme', 'initech', 'globex']) await simulation.pool.addObject(each);
    await look(simulation.report, 2);

    server[fault]();
    simulation.every(700, () => simulation.use('POST /visits', 5, { key }));
    const during = await look(simulation.report, 90);
    server.recover();
    const after = await look(simulation.report, 6);
    await simulation.finalAdviceAfter(0);

    expect(during.findLastIndex(({ isDown }) => !isDown)).toBeLessThan(5);
    expect(after.findLastIndex(({ isDown }) => isDown)).toBeLessThan(2);
  });

  it('a keyed pool that has never made an object is down too', async () => {
    const server = new Server();
    const simulation = new Simulation(server.keyedPool());
    server[fault]();

    void simulation.use('POST /visits', 5, { key: 'acme' });

    expect((await look(simulation.report, 20)).findLastIndex(({ isDown }) => !isDown)).toBeLessThan(
      4,
    );
  });

  it.each([0, 20])(
    'for one key, the pool is up, with %d borrows a second of another',
    async (rate) => {
      const server = new Server();
      const simulation = new Simulation(server.keyedPool());
      for (const each of ['globex', 'acme']) await simulation.pool.addObject(each);
      if (rate) simulation.arrivals('POST /visits', rate, 5, { key: 'globex' });

      server[fault]('acme');
      simulation.every(700, () => simulation.use('POST /visits', 5, { key: 'acme' }));
      const shown = (await look(simulation.report, 30)).slice(5);
      await simulation.finalAdviceAfter(0);

      for (const { isDown, advice, troubles } of shown) {
        expect([isDown, troubles[0]!.title]).toEqual([
          false,
          'has failed to make objects for "acme"',
        ]);
        expect(advice.verdict).not.toBe('too-small');
      }
    },
  );
});

it.each([1, 5])(
  'names no size for a freeze that catches every object in %d routes',
  async (routes) => {
    const server = new Server();
    const simulation = new Simulation(
      server.pool({ maxTotal: 5, validateAfterInactivityMillis: 60_000 }),
    );
    for (let count = 0; count < 5; count++) await simulation.pool.addObject();
    const query = () => server.answer().then(() => sleep(100));
    let count = 0;
    simulation.every(25, () =>
      simulation.pool.use(query, { holder: `route ${count++ % routes}` }).catch(ignore),
    );
    await pass(10_000);

    server.freeze();
    const during = await look(simulation.report, 8);
    server.recover();
    const after = await look(simulation.report, 30);
    await simulation.finalAdviceAfter(0);

    for (const { advice } of [...during.slice(4), ...after]) {
      expect(advice).toEqual({ verdict: 'held-too-long', text: NO_SIZE.text });
    }
  },
);

it('still finds a pool too small after an outage', async () => {
  const server = new Server();
  const simulation = new Simulation(server.pool({ maxTotal: 4 })).arrivals('GET /orders', 25, 400);
  server.stop();
  await pass(10_000);
  server.recover();

  expect(await simulation.finalAdviceAfter(40)).toMatchObject({ verdict: 'too-small' });
});

it("gives the age of a key's error", async () => {
  const server = new Server();
  const pool = server.keyedPool();
  const report = watchPool(pool);
  await pool.addObject('acme');
  server.stop('typo');
  await pool.borrow('typo').catch(ignore);
  await pass(42_000);

  expect((await report()).troubles[0]!.detail).toBe(
    'The last error was "connect ECONNREFUSED", 42 s ago.',
  );
});

describe("when a budget's store stops", () => {
  const lost = { reachable: false, error: 'No route to redis://app:hunter2@cache' };

  it('shows its error, and neither blames the fleet nor learns from the time without it', async () => {
    const budget = fakeBudget({ held: 2 });
    const config = { maxTotal: 8, maxWaitMillis: 1000 };
    const simulation = new Simulation(new GenericObjectPool({ create }, config, quiet, { budget }));
    simulation.arrivals('GET /orders', 30, () => 100);
    expect((await simulation.adviceAfter(10)).text).toContain('The fleet holds all 6');

    budget.set(lost);
    expect(await simulation.adviceAfter(10)).toEqual(NO_SIZE);
    const shown = await simulation.report();
    expect(shown.troubles.at(-1)!.detail).toContain('No route to redis://***@cache');
    expect(JSON.stringify(shown)).not.toContain('hunter2');

    budget.set({ reachable: true, error: undefined, held: 8, maxTotal: 20, total: 8 });
    expect((await simulation.finalAdviceAfter(15)).verdict).toBe('fits');
  });

  it('does not blame the backend for the lack of a permit', async () => {
    const budget = fakeBudget({ ...lost, held: 0 });
    const report = watchPool(new GenericObjectPool({ create }, {}, quiet, { budget }));

    expect((await report()).troubles[0]).toMatchObject({
      isDown: true,
      detail: 'It has no permit, and cannot reach the budget "shop" for one.',
    });
  });
});
