import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { metrics } from '@opentelemetry/api';
import { GenericKeyedObjectPool, GenericObjectPool } from 'nestjs-pool/core';
import { mysqlFactory } from 'nestjs-pool/mysql';
import { instrumentPool } from 'nestjs-pool/otel';
import { postgresFactory } from 'nestjs-pool/postgres';
import { redisFactory } from 'nestjs-pool/redis';
import { collect, instrumented, poolOf, series } from './sdk.js';

const create = () => ({});
afterEach(() => void jest.useRealTimers());

describe('the names of metrics', () => {
  const otherKind = ([{ value }]: any[]) => (typeof value === 'number' ? 'gauge' : 'histogram');
  const ownGauges = [
    'nestjs_pool.recent.wait_time gauge s nestjs_pool.name nestjs_pool.percentile',
    'nestjs_pool.recent.use_time gauge s nestjs_pool.name nestjs_pool.percentile',
    'nestjs_pool.recent.peak gauge {object} nestjs_pool.name',
    'nestjs_pool.oldest_waiter.age gauge s nestjs_pool.name',
    'nestjs_pool.oldest_lease.age gauge s nestjs_pool.name',
    'nestjs_pool.paused gauge  nestjs_pool.name',
  ];

  async function describeMetrics(factory: object) {
    await (await poolOf({}, factory)).use(() => {});
    return (await collect()).map(({ descriptor, dataPoints, ...rest }: any) => {
      const kind = { true: 'counter', false: 'updown' }[rest.isMonotonic] ?? otherKind(dataPoints);
      const attributes = Object.keys(dataPoints[0].attributes).join(' ');
      return `${descriptor.name} ${kind} ${descriptor.unit} ${attributes}`;
    });
  }

  it('follow the semantic conventions for a database', async () => {
    const pool = 'db.client.connection.pool.name';
    expect(await describeMetrics({ database: true })).toEqual([
      `db.client.connection.count updown {connection} ${pool} db.client.connection.state`,
      `db.client.connection.limit updown {connection} ${pool}`,
      `db.client.connection.idle.max updown {connection} ${pool}`,
      `db.client.connection.idle.min updown {connection} ${pool}`,
      `db.client.connection.pending_requests updown {request} ${pool}`,
      ...ownGauges,
      `db.client.connection.create_time histogram s ${pool}`,
      `db.client.connection.wait_time histogram s ${pool}`,
      `db.client.connection.use_time histogram s ${pool}`,
      `db.client.connection.timeouts counter {timeout} ${pool}`,
      'nestjs_pool.object.abandoned counter {object} nestjs_pool.name',
      'nestjs_pool.object.create_failures counter {failure} nestjs_pool.name',
      'nestjs_pool.object.rejections counter {rejection} nestjs_pool.name error.type',
    ]);
  });

  it('have our own prefix for anything else', async () => {
    expect(await describeMetrics({})).toEqual([
      'nestjs_pool.object.count updown {object} nestjs_pool.name nestjs_pool.object.state',
      'nestjs_pool.object.limit updown {object} nestjs_pool.name',
      'nestjs_pool.object.idle.max updown {object} nestjs_pool.name',
      'nestjs_pool.object.idle.min updown {object} nestjs_pool.name',
      'nestjs_pool.object.pending_requests updown {request} nestjs_pool.name',
      ...ownGauges,
      'nestjs_pool.object.create_time histogram s nestjs_pool.name',
      'nestjs_pool.object.wait_time histogram s nestjs_pool.name',
      'nestjs_pool.object.use_time histogram s nestjs_pool.name',
      'nestjs_pool.object.timeouts counter {timeout} nestjs_pool.name',
      'nestjs_pool.object.abandoned counter {object} nestjs_pool.name',
      'nestjs_pool.object.create_failures counter {failure} nestjs_pool.name',
      'nestjs_pool.object.rejections counter {rejection} nestjs_pool.name error.type',
    ]);
  });

  it.each<[string, (target: any) => any]>([
    ['postgres', postgresFactory],
    ['mysql', mysqlFactory],
    ['redis', redisFactory],
  ])('are those of a database for the %s factory, plain or keyed', async (scheme, factoryOf) => {
    const url = `${scheme}://127.0.0.1/0`;
    await instrumented(new GenericObjectPool(factoryOf(url), {}, null, { name: 'plain' }));
    const keyed = factoryOf(() => url);
    await instrumented(new GenericKeyedObjectPool(keyed, {}, null, { name: 'keyed' }));

    expect(await series()).toMatchObject({
      'db.client.connection.limit plain': 8,
      'db.client.connection.limit keyed': 64,
    });
  });
});

describe('gauges', () => {
  it('show what the pool held before it was instrumented', async () => {
    const pool = new GenericObjectPool({ create }, { maxTotal: 5, maxIdle: 4, minIdle: 3 });
    await pool.preparePool();
    await instrumented(pool);

    expect(await series()).toMatchObject({
      'nestjs_pool.object.count default idle': 3,
      'nestjs_pool.object.limit default': 5,
      'nestjs_pool.object.idle.max default': 4,
      'nestjs_pool.object.idle.min default': 3,
    });
  });

  it('follow borrowers through the queue, an invalidation and a second release', async () => {
    const pool = await poolOf({ maxTotal: 1 });
    const first = await pool.borrow();
    const second = pool.borrow();
    const state = (used: number, idle: number, waiting: number) => ({
      'nestjs_pool.object.count a used': used,
      'nestjs_pool.object.count a idle': idle,
      'nestjs_pool.object.pending_requests a': waiting,
    });
    expect(await series()).toMatchObject(state(1, 0, 1));

    await first.invalidate();
    await (await second).release();
    await first.release();
    expect(await series()).toMatchObject(state(0, 1, 0));
  });

  it('leave out a limit that is not set', async () => {
    await poolOf({ maxTotal: -1 });

    expect(Object.keys(await series()).filter((name) => /limit|max/.test(name))).toEqual([]);
  });

  it('add up the keys of a keyed pool, and name neither a key nor a holder', async () => {
    const quiet = { logWriter: { write() {} } };
    const pool = await instrumented(new GenericKeyedObjectPool({ create }, {}, quiet));
    await pool.borrow('secret-1', { holder: 'secret-2' });
    await pool.borrow('secret-3');
    await pool.use('secret-4', () => {});

    expect(await series()).toMatchObject({ 'nestjs_pool.object.count default used': 2 });
    expect(JSON.stringify(await collect())).not.toMatch(/secret|idle\.m/);
  });

  it('add up pools that share a name', async () => {
    for (const maxTotal of [2, 3]) await (await poolOf({ maxTotal })).borrow();

    expect(await series()).toMatchObject({
      'nestjs_pool.object.limit a': 5,
      'nestjs_pool.object.count a used': 2,
    });
  });

  it('count what a closing pool has still lent, then stay at zero', async () => {
    const pool = await poolOf();
    const lease = await pool.borrow();
    const closed = pool.close();
    expect(await series()).toMatchObject({ 'nestjs_pool.object.count a used': 1 });

    await lease.release();
    await closed;
    const zeros = { 'nestjs_pool.object.count a used': 0, 'nestjs_pool.object.limit a': 0 };
    expect(await series()).toMatchObject(zeros);
    expect(await series()).toMatchObject(zeros);
  });

  it.each([
    ['an SDK', () => {}],
    ['no SDK', () => metrics.disable()],
  ])('let go of a closed pool, with %s', async (_, setUp) => {
    setUp();
    const openAndClose = async () => {
      const pool = new GenericObjectPool({ create });
      await instrumentPool(pool);
      await pool.close();
      return new WeakRef(pool);
    };
    const reference = await openAndClose();

    await collect();
    await new Promise(setImmediate);
    gc!();
    expect(reference.deref()).toBeUndefined();
  });
});

describe('histograms and counters', () => {
  it('record times in seconds, in buckets that suit seconds', async () => {
    jest.useFakeTimers();
    const slowly = () => new Promise((resolve) => setTimeout(resolve, 250, {}));
    const pool = await poolOf({}, { create: slowly });
    const used = pool.use(() => new Promise((resolve) => setTimeout(resolve, 2000)));
    await jest.advanceTimersByTimeAsync(2250);
    await used;

    const all = await series();
    expect(all).toMatchObject({
      'nestjs_pool.object.create_time a': { count: 1, sum: 0.25 },
      'nestjs_pool.object.wait_time a': { count: 1, sum: 0.25 },
      'nestjs_pool.object.use_time a': { count: 1, sum: 2 },
    });
    expect(all['nestjs_pool.object.wait_time a'].buckets.boundaries[0]).toBe(0.001);
  });

  it('count timeouts, leaks and failed creates, from zero', async () => {
    jest.useFakeTimers();
    const failOnce = jest.fn(async () => ({})).mockRejectedValueOnce(new Error('refused'));
    const pool = await poolOf(
      { maxTotal: 1 },
      { create: failOnce, destroy: () => Promise.reject(new Error('not a create')) },
      { removeAbandonedOnMaintenance: true, removeAbandonedTimeout: '1s' },
    );
    const counts = (count: number) => ({
      'nestjs_pool.object.timeouts a': count,
      'nestjs_pool.object.abandoned a': count,
      'nestjs_pool.object.create_failures a': count,
    });
    expect(await series()).toMatchObject(counts(0));

    await expect(pool.borrow()).rejects.toMatchObject({ code: 'POOL_CREATE_FAILED' });
    await pool.borrow();
    await expect(pool.borrow({ maxWaitMillis: 0 })).rejects.toMatchObject({ code: 'POOL_TIMEOUT' });
    await jest.advanceTimersByTimeAsync(5000);
    expect(await series()).toMatchObject(counts(1));
  });

  it('count once when a pool is instrumented twice', async () => {
    const pool = new GenericObjectPool({ create });
    await Promise.all([instrumented(pool), instrumentPool(pool)]);
    await pool.use(() => {});

    expect(await series()).toMatchObject({ 'nestjs_pool.object.wait_time default': { count: 1 } });
  });
});

it.each([undefined, 'db', { create }])('instrumentPool() refuses %j', async (value) => {
  await expect(instrumentPool(value as never)).rejects.toThrow('needs a pool, but got');
});

describe('the statement cache', () => {
  it('counts hits, misses and resends', async () => {
    await poolOf({}, { statementCache: { hitCount: 7, missCount: 2, resentCount: 1 } });
    expect(await series()).toMatchObject({
      'nestjs_pool.statement_cache.statements a hit': 7,
      'nestjs_pool.statement_cache.statements a miss': 2,
      'nestjs_pool.statement_cache.statements a resent': 1,
    });
  });
});
