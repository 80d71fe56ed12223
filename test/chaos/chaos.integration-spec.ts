import { afterAll, beforeAll, expect, it } from '@jest/globals';
import { buildSample } from '../sample/build-sample.js';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { Backends } from './backends.js';
import { ChaosRun, TOTAL_BALANCE } from './chaos-run.js';

/** The short form, unless `npm run test:chaos` or its caller asks for more. */
const REQUESTS = Number(process.env.CHAOS_REQUESTS?.replace(/[\s,_]/g, '') || 4000);
if (!(Number.isInteger(REQUESTS) && REQUESTS >= 4000)) {
  throw new Error('CHAOS_REQUESTS must be a whole number, and at least 4000 to meet every fault.');
}

/** Code that is still being compiled and optimised accounts for most of this. */
const HEAP_SLACK_BYTES = 3e6;

const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

function suite(databaseUrl: string, redisUrl: string) {
  const build = buildSample('test/chaos/app/tsconfig.json');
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
      commandsWatched: verdict.commandsSeen,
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

  it('keeps the heap flat', () => {
    expect(chaos.heapBytes.at(-1)! - chaos.heapBytes[0]!).toBeLessThan(HEAP_SLACK_BYTES);
  });

  it('is unhealthy for the rest of each outage once it has noticed, and then recovers', () => {
    expect(chaos.outages).not.toHaveLength(0);
    expect(chaos.falseUps).toEqual([]);
  });

  it('exits with 0 on SIGTERM under load, with nothing lent and every object destroyed', async () => {
    expect(chaos.shutdown.exit).toBe(0);
    expect(chaos.verdict.revoked).toBe(0);
    for (const pool of Object.values<any>(chaos.verdict.pools)) {
      expect(pool).toMatchObject({ numActive: 0, numIdle: 0, destroyedCount: pool.createdCount });
    }
    await until(async () => expect(await backends.sessions()).toEqual({ postgres: [], redis: [] }));
  });
}

describeWithServer('DATABASE_URL', 'the sample in chaos, on PostgreSQL', (databaseUrl) =>
  describeWithServer('REDIS_URL', 'and Redis', (redisUrl) => suite(databaseUrl, redisUrl)),
);
