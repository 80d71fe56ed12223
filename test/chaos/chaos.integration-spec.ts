import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { buildSample } from '../sample/build-sample.js';
import { dropSchemas, newNamespace } from '../sample/namespace.js';
import { SampleProcess } from '../sample/sample-process.js';
import { describeWithServer } from '../support/servers.js';
import { PostgresPair } from '../support/throwaway-postgres.js';
import { until } from '../support/until.js';
import { Backends } from './backends.js';
import { APP_ARGUMENTS, ChaosRun, TOTAL_BALANCE } from './chaos-run.js';
import { type Answer, runOverload } from './overload-run.js';
import { type Attempt, runSwitchover } from './switchover-run.js';

/** The short form, unless `npm run test:chaos` or its caller asks for more. */
const REQUESTS = Number(process.env.CHAOS_REQUESTS?.replace(/[\s,_]/g, '') || 4000);
if (!(Number.isInteger(REQUESTS) && REQUESTS >= 4000)) {
  throw new Error('CHAOS_REQUESTS must be a whole number, and at least 4000 to meet every fault.');
}

/** Code that is still being compiled and optimised accounts for most of this. */
const HEAP_SLACK_BYTES = 3e6;

const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

type Build = ReturnType<typeof buildSample>;

function faultsSuite(build: Build, databaseUrl: string, redisUrl: string) {
  const backends = new Backends(databaseUrl, redisUrl);
  const chaos = new ChaosRun(build, backends);
  const networkPools = ['db', 'tenants', 'redis'] as const;

  beforeAll(
    async () => {
      await backends.open();
      await chaos.run(REQUESTS);
      printFigures();
    },
    120_000 + REQUESTS * 20,
  );
  afterAll(async () => {
    await chaos.sample?.stop();
    await backends.close();
  });

  function printFigures() {
    const { traffic, verdict, outages, heapBytes, shutdown } = chaos;
    const figures = {
      requests: traffic.sent,
      outcomes: traffic.totals(),
      wholeStreams: chaos.wholeStreams,
      commandsWatched: verdict.commandsSeen,
      revoked: verdict.revoked,
      cancels: verdict.cancels,
      backendsKilled: backends.killed,
      outages,
      heapMegabytes: heapBytes.map((bytes) => Number((bytes / 1e6).toFixed(1))),
      shutdown,
      ...verdict.pools,
    };
    for (const [name, pool] of Object.entries<any>(verdict.pools)) {
      const { maxTotal, borrowedCount, createdCount, abandonedCount, timedOutCount } = pool;
      const peak = backends.proxies[name]?.peakSessions;
      figures[name] = {
        maxTotal,
        peak,
        borrowedCount,
        createdCount,
        abandonedCount,
        timedOutCount,
      };
    }
    const lines = Object.entries(figures).map(
      ([name, value]) => `${name}: ${JSON.stringify(value)}`,
    );
    process.stdout.write(`${lines.join('\n')}\n`);
  }

  it('meets every fault, and still serves most ordinary requests', () => {
    const ordinary = chaos.traffic.totals(['transfer', 'order', 'balances', 'increment', 'visit']);

    expect(chaos.traffic.sent).toBeGreaterThanOrEqual(REQUESTS);
    expect(ordinary[200]! + ordinary[201]!).toBeGreaterThan(sum(Object.values(ordinary)) / 2);
    expect(ordinary.left).toBeGreaterThan(0);
    expect(backends.killed).toBeGreaterThan(0);
    expect(chaos.verdict.cancels.timeout).toBeGreaterThan(0);
    expect(chaos.verdict.pools.db.abandonedCount).toBeGreaterThan(0);
    expect(chaos.verdict.pools.redis.abandonedCount).toBeGreaterThan(0);
  });

  it('never gives a connection two holders, or a tenant that of another', () => {
    expect(chaos.verdict.commandsSeen).toBeGreaterThan(REQUESTS);
    expect(chaos.verdict.violations).toEqual([]);
    expect(chaos.wrongAnswers).toEqual([]);
  });

  it.each(networkPools)('fills the pool %s, and never opens more than its maxTotal', (name) => {
    expect(backends.proxies[name].peakSessions).toBe(chaos.verdict.pools[name].maxTotal);
  });

  it('leaves balances that add up, and commits nothing half done', async () => {
    const { totalBalance, shopBalance, orders, uncommitted } = await backends.stored();

    expect(totalBalance).toBe(TOTAL_BALANCE);
    expect(shopBalance).toBe(10_000 + orders);
    expect(uncommitted).toBeNull();
  });

  it.each([
    ['order', 'orders'],
    ['increment', 'increments'],
  ])('keeps every %s that it confirmed, and makes none twice', async (kind, stored) => {
    const outcomes = chaos.traffic.totals([kind]);
    const count = (await backends.stored())[stored];

    expect(count).toBeGreaterThanOrEqual(outcomes[201]!);
    expect(count).toBeLessThanOrEqual(sum(Object.values(outcomes)));
  });

  it('has no unhandled rejection and no warning', () => {
    expect(chaos.verdict.unhandled).toEqual([]);
  });

  it('keeps the heap flat, through downloads and event streams too', () => {
    expect(chaos.wholeStreams.download).toBeGreaterThan(REQUESTS / 100);
    expect(chaos.wholeStreams.events).toBeGreaterThan(REQUESTS / 100);
    expect(chaos.heapBytes.at(-1)! - chaos.heapBytes[0]!).toBeLessThan(HEAP_SLACK_BYTES);
  });

  it('is unhealthy for the rest of each outage once it has noticed, and then recovers', () => {
    expect(chaos.outages).not.toHaveLength(0);
    expect(chaos.falseUps).toEqual([]);
  });

  it('exits with 0 on SIGTERM under load, with nothing lent and every object destroyed', async () => {
    expect(chaos.shutdown.exit).toBe(0);
    // A holder that hangs just before the close is too young to have been reclaimed.
    expect(chaos.verdict.revoked.filter((holder) => !/hang/.test(holder))).toEqual([]);
    for (const pool of Object.values<any>(chaos.verdict.pools)) {
      expect(pool).toMatchObject({ numActive: 0, numIdle: 0, destroyedCount: pool.createdCount });
    }
    await until(async () => expect(await backends.sessions()).toEqual({ postgres: [], redis: [] }));
  });
}

function overloadSuite(build: Build, databaseUrl: string, redisUrl: string) {
  const namespace = newNamespace();
  let sample: SampleProcess;
  let run: Awaited<ReturnType<typeof runOverload>>;
  const withStatus = (wanted: number) => run.during.filter(({ status }) => status === wanted);
  const medianMillis = (answers: Answer[]) =>
    Math.round(answers.map(({ millis }) => millis).sort((a, b) => a - b)[answers.length >> 1]!);

  beforeAll(async () => {
    const env = { DATABASE_URL: databaseUrl, REDIS_URL: redisUrl, SAMPLE_NAMESPACE: namespace };
    sample = new SampleProcess(build, env, APP_ARGUMENTS);
    run = await runOverload(await sample.listening());
    const figures = [201, 503].map((status) => ({
      status,
      count: withStatus(status).length,
      medianMillis: medianMillis(withStatus(status)),
    }));
    process.stdout.write(`overload, with room for ${run.mostServed}: ${JSON.stringify(figures)}\n`);
  }, 90_000);
  afterAll(async () => {
    await sample.stop();
    await dropSchemas(databaseUrl, namespace);
  });

  it('refuses the excess with 503 and Retry-After, and counts it', () => {
    const refused = run.during.filter(({ status }) => status !== 201);
    expect(refused.length).toBeGreaterThan(run.during.length / 3);
    for (const answer of refused) {
      expect(answer).toMatchObject({ status: 503, code: 'POOL_OVERLOADED', retryAfter: '1' });
    }
    expect(run.stats.rejectedCountByCode).toEqual({ POOL_OVERLOADED: refused.length });
  });

  it('serves the rest, and lets nobody wait until the deadline', () => {
    expect(withStatus(201).length).toBeGreaterThan(run.mostServed / 2);
    expect(run.stats.timedOutCount).toBe(0);
  });

  it('stays healthy, and refuses nobody once the load has dropped', () => {
    expect(run.health.status).toBe('up');
    expect(new Set(run.after.map(({ status }) => status))).toEqual(new Set([201]));
  });

  it('does not flood the log', () => {
    const lines = sample.log.split('\n').filter((line) => line.includes('POOL_OVERLOADED'));
    expect(lines.length).toBeGreaterThan(0);
    expect(lines.length).toBeLessThanOrEqual(30);
  });
}

function switchoverSuite(build: Build, redisUrl: string) {
  const namespace = newNamespace();
  let pair: PostgresPair;
  let sample: SampleProcess;
  let attempts: Attempt[];
  const sent = (when: Attempt['phase']) => attempts.filter(({ phase }) => phase === when);
  const failed = (some: Attempt[]) => some.filter(({ status }) => status !== 201);

  beforeAll(async () => {
    pair = await PostgresPair.start();
    const env = { DATABASE_URL: pair.url, REDIS_URL: redisUrl, SAMPLE_NAMESPACE: namespace };
    sample = new SampleProcess(build, env, APP_ARGUMENTS);
    attempts = await runSwitchover(await sample.listening(), pair);
    const figures = (['before', 'during', 'after'] as const).map(
      (phase) => `${failed(sent(phase)).length} of ${sent(phase).length} ${phase}`,
    );
    process.stdout.write(`switchover, orders that failed: ${figures.join(', ')}\n`);
  }, 180_000);
  afterAll(async () => {
    await sample?.stop();
    await pair?.stop();
  });

  // Connections that were made while no server took writes are renewed only after a pause.
  it('meets the read-only server, and then writes again by itself, for good', () => {
    expect(sample.log).toContain('read-only transaction');
    expect(failed(sent('during'))).not.toHaveLength(0);
    expect(failed(attempts.slice(-100))).toEqual([]);
  });

  it('has on the new primary every order that it confirmed, once, and no other', async () => {
    const stored = await pair.standby.query(`SELECT item FROM ${namespace}.orders`);
    const confirmed = attempts.filter(({ status }) => status === 201);
    const items = (orders: { item: string }[]) => orders.map(({ item }) => item).sort();
    expect(items(stored)).toEqual(items(confirmed));
    expect(
      await pair.standby.query(`SELECT sum(balance)::integer AS total FROM ${namespace}.accounts`),
    ).toEqual([{ total: TOTAL_BALANCE }]);
  });

  it('leaves the old primary, healthy and with nothing unhandled', async () => {
    await pair.primary.waitFor(
      "(SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend') = 1",
    );
    expect((await sample.get('/health')).body.details.db.status).toBe('up');
    expect((await sample.get('/referee')).body).toMatchObject({ unhandled: [], violations: [] });
  });
}

describeWithServer('DATABASE_URL', 'the sample on PostgreSQL', (databaseUrl) =>
  describeWithServer('REDIS_URL', 'and Redis', (redisUrl) => {
    const build = buildSample('test/chaos/app/tsconfig.json');
    describe('in chaos', () => faultsSuite(build, databaseUrl, redisUrl));
    describe('at three times its capacity', () => overloadSuite(build, databaseUrl, redisUrl));
    describe('through a switchover to a standby', () => switchoverSuite(build, redisUrl));
  }),
);
