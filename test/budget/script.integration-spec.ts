import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, beforeEach, describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { GenericObjectPool } from 'nestjs-pool/core';
import { redisBudget } from 'nestjs-pool/redis';
import { readBudgetOptions } from '../../lib/drivers/redis/budget-options.js';
import { BUDGET_SCRIPT, budgetKey } from '../../lib/drivers/redis/budget-script.js';
import { BudgetStore } from '../../lib/drivers/redis/budget-store.js';
import { Redis, RedisServer } from '../integration/redis-server.fixture.js';
import { freePort } from '../support/throwaway-server.js';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';

describeWithServer('REDIS_URL', "a budget's script", () => {
  const cleanups: (() => unknown)[] = [];
  const quiet = { logWriter: { write() {} } };
  let server: RedisServer;

  async function startServer(config?: string[]) {
    const started = await RedisServer.start(config);
    cleanups.push(() => started.close());
    return started;
  }

  function poolOf(target, options = {}) {
    const budget = redisBudget(target, { name: 'vendor', maxTotal: 2, ...options });
    const factory = { create: () => ({}), destroy() {} };
    const pool = new GenericObjectPool(factory, { maxTotal: 5 }, quiet, { budget });
    cleanups.push(() => pool.close({ timeoutMillis: 0 }));
    return pool;
  }

  /** Sends reports as they are given, with no pool behind them. */
  function reporter(cap: number) {
    const settings = readBudgetOptions({ name: 'vendor', maxTotal: cap });
    const store = new BudgetStore(settings, async () => ({ port: server.port, host: '127.0.0.1' }));
    cleanups.push(() => store.close());
    const base = { epoch: 0, cap, life: 60_000, turn: 60_000, strict: false, leaving: false };
    let seq = 0;
    return (id: string, held: number, demand: number, rest = {}) =>
      store.send({ ...base, id, seq: ++seq, held, size: held, demand, desired: demand, ...rest });
  }

  beforeEach(async () => void (server = await startServer()));
  afterEach(async () => {
    for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
  });

  it('never grants past the cap, and settles on fair shares, whatever came before', async () => {
    const member = fc.nat(5);
    const step = fc.record({ member, demand: fc.nat(9), obeys: fc.boolean(), lost: fc.boolean() });
    const property = fc.asyncProperty(
      fc.integer({ min: 1, max: 12 }),
      fc.array(step, { minLength: 20 }),
      async (cap, steps) => {
        await server.call('FLUSHALL');
        const report = reporter(cap);
        const [held, demands] = [Array(6).fill(0), Array(6).fill(0)];
        const sum = (values) => values.reduce((total, value) => total + value);

        async function take({ member, demand, obeys, lost }) {
          const answer = await report(`m${member}`, held[member], (demands[member] = demand));
          if (!lost) held[member] = obeys ? Math.min(answer.held, answer.share) : answer.held;
          expect(answer.total).toBeLessThanOrEqual(cap);
          expect(sum(held)).toBeLessThanOrEqual(answer.total);
        }
        for (const one of steps) await take(one);
        for (let turn = 0; turn < 24; turn++) {
          await take({ member: turn % 6, demand: demands[turn % 6], obeys: true, lost: false });
        }

        const useful = held.map((permits, index) => Math.min(permits, demands[index]));
        expect(sum(useful)).toBe(Math.min(cap, sum(demands)));
        for (const permits of held.filter((permits, index) => permits < demands[index])) {
          expect(Math.max(...held)).toBeLessThanOrEqual(permits + 1);
        }
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 30 });
  });

  it('refuses a report that a later one has overtaken', async () => {
    const report = reporter(5);
    await report('a', 0, 5, { seq: 10 });

    await expect(report('a', 0, 0, { seq: 9 })).rejects.toThrow('STALE');
    expect(await report('b', 0, 5)).toMatchObject({ held: 0, total: 5 });
  });

  it('lets holders register again after an outage that kept the records', async () => {
    const report = reporter(5);
    const { epoch } = await report('a', 0, 5, { life: 1000 });
    await report('b', 0, 5, { life: 1000 });
    await sleep(1100);

    expect(await report('b', 0, 5, { life: 1000, epoch })).toMatchObject({ held: 0, total: 5 });
  });

  it('reads every record only now and then in a large fleet', async () => {
    const report = reporter(5);
    for (let index = 0; index < 300; index++) await report(`m${index}`, 0, 1);
    await server.call('CONFIG', 'RESETSTAT');
    const startedAt = performance.now();
    for (let index = 0; index < 300; index++) await report(`m${index}`, 0, 1);

    const plans = /cmdstat_hgetall:calls=(\d+)/.exec(await server.call('INFO', 'commandstats'));
    expect(Number(plans?.[1] ?? 0)).toBeLessThanOrEqual(1 + (performance.now() - startedAt) / 139);
  });

  it('keeps the cap and serves everyone in a fleet that is too large to plan on each call', async () => {
    const pools = Array.from({ length: 40 }, () =>
      poolOf(server.url, { maxTotal: 10, turnMillis: 100 }),
    );
    const sum = (count) => pools.reduce((total, pool) => total + pool.stats()[count], 0);
    const served = new Set();
    let peak = 0;
    for (const pool of pools) {
      const job = () => {
        served.add(pool);
        peak = Math.max(peak, sum('createdCount') - sum('destroyedCount'));
        return sleep(200);
      };
      const work = () => pool.use(job).then(work, () => {});
      void work();
    }

    await until(() => expect(served.size).toBe(40), 20_000);
    expect(peak).toBeLessThanOrEqual(10);
  });

  it('is not run for borrows of an idle object', async () => {
    const pool = poolOf(server.url);
    await pool.use(() => {});
    await server.call('CONFIG', 'RESETSTAT');
    const startedAt = performance.now();
    for (let index = 0; index < 1000; index++) await pool.use(() => new Promise(setImmediate));

    const runs = /cmdstat_evalsha:calls=(\d+)/.exec(await server.call('INFO', 'commandstats'));
    expect(Number(runs?.[1] ?? 0)).toBeLessThanOrEqual(2 + (performance.now() - startedAt) / 499);
  });

  it('takes options beside a URL, and needs only the documented rights', async () => {
    const rights = '+eval +evalsha +time +hmget +hgetall +hset +hdel +pexpire +del +info'.split(
      ' ',
    );
    await server.call('ACL', 'SETUSER', 'app', 'on', '>secret', '~shop:*', ...rights);
    const redisOptions = { username: 'app', password: () => 'secret', keyPrefix: 'shop:' };
    const pool = poolOf(() => server.url, { redisOptions });
    await pool.use(() => {});

    expect(await server.call('KEYS', '*')).toEqual([`shop:${budgetKey('vendor')}`]);
    await pool.close();
    expect(await server.call('DBSIZE')).toBe(0);
  });

  it('follows a failover to an empty primary', async () => {
    const next = await startServer();
    let { url } = server;
    const pool = poolOf(() => url, { permitLifeMillis: 2000 });
    await pool.borrow();
    await server.call('REPLICAOF', '127.0.0.1', await freePort());
    url = next.url;

    await until(async () => expect(await next.call('DBSIZE')).toBe(1));
    await pool.borrow();
    expect(pool.stats().budget).toMatchObject({ held: 2, total: 2, reachable: true });
  });

  it('runs on Redis Cluster, through a node that has the key or one that has not', async () => {
    const buses = [await freePort(), await freePort()];
    const [owner, other] = (await Promise.all(
      buses.map((bus) => startServer(['cluster-enabled yes', `cluster-port ${bus}`])),
    )) as [RedisServer, RedisServer];
    await owner.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16_383);
    await other.call('CLUSTER', 'MEET', '127.0.0.1', owner.port, buses[0]!);
    for (const node of [owner, other]) {
      await until(
        async () => expect(await node.call('CLUSTER', 'INFO')).toContain('state:ok'),
        15_000,
      );
    }

    const pools = [poolOf(owner.url), poolOf(other.url)];
    await Promise.all(pools.map((pool) => pool.borrow()));
    await expect(pools[1]!.borrow({ maxWaitMillis: 600 })).rejects.toMatchObject({
      code: 'POOL_TIMEOUT',
    });
    expect(pools[1]!.stats().budget).toMatchObject({ held: 1, total: 2, reachable: true });
  });

  it.each([
    ['a command inside the script', ['+@all', '-time', '~*']],
    ['a command that only a lapse would need', ['+@all', '-hdel', '~*']],
    ['scripts', ['+@all', '-@scripting', '~*']],
    ['the key', ['+@all', '~other:*']],
    ['writes to the key', ['+@all', '%R~*']],
  ])('fails at start-up for a user with no right to %s', async (_, rights) => {
    await server.call('ACL', 'SETUSER', 'app', 'on', '>secret', ...rights);
    const pool = poolOf(server.url.replace('//', '//app:secret@'));

    await expect(pool.preparePool()).rejects.toThrow('Redis refused the budget "vendor"');
  });

  it('fails at start-up where a command has been disabled', async () => {
    const pool = poolOf((await startServer(['rename-command TIME ""'])).url);

    await expect(pool.preparePool()).rejects.toThrow('Redis refused the budget "vendor"');
  });

  it('starts, says why, and grants later, while Redis takes no writes', async () => {
    await server.call('CONFIG', 'SET', 'min-replicas-to-write', 1);
    const pool = poolOf(server.url);
    await pool.preparePool();
    await expect(pool.borrow({ maxWaitMillis: 100 })).rejects.toThrow('NOREPLICAS');

    await server.call('CONFIG', 'SET', 'min-replicas-to-write', 0);
    await pool.borrow();
  });

  describe('on a Redis that is out of memory', () => {
    async function fill(policy = 'noeviction') {
      await server.call('CONFIG', 'SET', 'maxmemory-policy', policy, 'maxmemory', 1);
      await expect(server.call('SET', 'other', 1)).rejects.toThrow('OOM');
    }

    it('renews, grants and frees permits', async () => {
      const report = reporter(5);
      const { epoch } = await report('a', 0, 2);
      await fill();

      expect(await report('a', 2, 3, { epoch })).toMatchObject({ held: 3, total: 3 });
      expect(await report('b', 0, 5)).toMatchObject({ held: 2, total: 5 });
      await report('a', 0, 0, { epoch, leaving: true });
      expect(await report('b', 2, 5, { epoch })).toMatchObject({ held: 5, total: 5 });
    });

    it('serves a new fleet, after a pause', async () => {
      await fill();
      const pool = poolOf(server.url, { permitLifeMillis: 3000 });

      await pool.borrow({ maxWaitMillis: 15_000 });
      expect(pool.stats().budget).toMatchObject({ held: 1, reachable: true });
    });

    it('grants nothing while its records are evicted', async () => {
      const report = reporter(5);
      const { epoch } = await report('a', 0, 5);
      await fill('volatile-lru');

      expect(await report('new', 0, 5)).toMatchObject({ held: 0 });
      expect(await report('a', 5, 5, { epoch })).toMatchObject({ held: 5 });
      expect(await report('newer', 0, 5)).toMatchObject({ held: 0 });
    });
  });

  it('answers and stores what the first release does, in a fleet of both', async () => {
    const first = await readFile(new URL('first-release.lua', import.meta.url), 'utf8');
    const redis = new Redis(server.url, { retryStrategy: null, protocol: 2 });
    cleanups.push(() => redis.disconnect());
    // Both fleets get the same clock, so that their records can be compared whole.
    const run = async (script, key, report, seconds) => {
      const clocked = script.replace("redis.call('TIME')", '{ ARGV[2], 0 }');
      const answer = await redis.eval(clocked, 1, key, JSON.stringify(report), seconds);
      const records = Object.entries(await redis.hgetall(key));
      return {
        answer: JSON.parse(answer as string),
        records: Object.fromEntries(records.map(([id, text]) => [id, JSON.parse(text)])),
        expires: (await redis.pttl(key)) > 0,
      };
    };
    const step = fc.record({
      member: fc.nat(3),
      demand: fc.nat(6),
      waits: fc.constantFrom(0, 1, 1, 3, 20),
      leaving: fc.constantFrom(false, false, false, true),
      strict: fc.boolean(),
    });
    const property = fc.asyncProperty(fc.array(step, { minLength: 20 }), async (steps) => {
      await redis.flushall();
      const heard = Array.from({ length: 4 }, () => ({ held: 0, epoch: 0 }));
      let seconds = 1000;
      for (const [seq, { member, demand, waits, ...rest }] of steps.entries()) {
        const { held, epoch } = heard[member]!;
        const claim = { held, size: held, demand, desired: demand, ...rest };
        const report = { id: `m${member}`, seq, epoch, cap: 5, life: 15_000, turn: 2000, ...claim };
        seconds += waits;

        const mixed = await run(member % 2 ? first : BUDGET_SCRIPT, 'mixed', report, seconds);
        expect(mixed).toEqual(await run(first, 'old', report, seconds));
        heard[member] = mixed.answer;
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 20 });
    expect(budgetKey('vendor')).toBe('nestjs-pool:budget:v1:{vendor}');
  });
});
