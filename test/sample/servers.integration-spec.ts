import { afterAll, beforeAll, expect, it } from '@jest/globals';
import { describeWithServer } from '../support/servers.js';
import { ThrowawayPostgres } from '../support/throwaway-postgres.js';
import { until } from '../support/until.js';
import { buildSample } from './build-sample.js';
import { dropKeys, dropSchemas, newNamespace } from './namespace.js';
import { SampleProcess } from './sample-process.js';

const build = buildSample();
const namespace = newNamespace();
let sample: SampleProcess;

const times = <T>(length: number, work: (index: number) => Promise<T>) =>
  Promise.all(Array.from({ length }, (_, index) => work(index)));

function startWith(variable: string, url: string, cleanUp: typeof dropKeys) {
  beforeAll(async () => {
    sample = new SampleProcess(build, { [variable]: url, SAMPLE_NAMESPACE: namespace });
    await sample.listening();
  });
  afterAll(async () => {
    await sample.stop();
    await cleanUp(url, namespace);
  });
}

describeWithServer('DATABASE_URL', "the sample's orders", (url) => {
  startWith('DATABASE_URL', url, dropSchemas);
  const balances = async (...ids: number[]) => {
    const { body } = await sample.get('/accounts');
    return ids.map((id) => body.find((account) => account.id === id).balance);
  };

  it('pays the shop for an order, and finds the order again', async () => {
    const order = { account: 2, item: "O'Reilly <b>book</b>", price: 300 };

    const { body } = await sample.post('/orders', order);

    expect((await sample.get(`/orders/${body.id}`)).body).toEqual({ id: body.id, ...order });
    expect(await balances(1, 2)).toEqual([10_300, 9700]);
  });

  it('stops the slow report when its client leaves, and counts that', async () => {
    const client = new AbortController();
    const request = fetch(`${sample.url}/reports/slow`, { signal: client.signal }).catch(() => {});
    const shown = async () => JSON.stringify((await sample.get('/pools/state')).body);
    await until(async () => expect(await shown()).toContain('pg_sleep(?)'));

    client.abort();
    await request;

    await until(async () => expect(await shown()).not.toContain('pg_sleep(?)'));
    expect((await sample.get('/metrics')).body).toMatch(
      /^nestjs_pool_call_cancellations_total\{[^}]*"db"[^}]*"client"[^}]*\} 1$/m,
    );
  });

  it('runs opposite transfers at once, on fewer connections than callers', async () => {
    const answers = await times(40, (n) =>
      sample.post(
        '/accounts/transfers',
        n % 2 ? { from: 3, to: 4, amount: 3 } : { from: 4, to: 3, amount: 1 },
      ),
    );

    expect(new Set(answers.map(({ status }) => status))).toEqual(new Set([201]));
    expect(await balances(3, 4)).toEqual([9960, 10_040]);
  });

  it.each([
    [409, '/orders', { account: 5, item: 'yacht', price: 10_001 }],
    [400, '/orders', { account: 5, item: 'a\0b', price: 1 }],
    [404, '/accounts/transfers', { from: 5, to: 999, amount: 1 }],
    [400, '/accounts/transfers', { from: 5, to: 6, amount: -1 }],
    [400, '/accounts/transfers', { from: 5, to: 2 ** 40, amount: 1 }],
  ])('answers %d to %s with %j, and moves no money', async (status, path, body) => {
    expect((await sample.post(path, body)).status).toBe(status);
    expect(await balances(5)).toEqual([10_000]);
  });

  it('reports to Prometheus under the names for databases', async () => {
    expect(await sample.metric('db_client_connection_limit', 'db')).toBe(10);
    expect(await sample.metric('db_client_connection_use_time_count', 'db')).toBeGreaterThan(0);
  });

  it.each(['999', '9'.repeat(12), '9'.repeat(30)])('has no order %s', async (id) => {
    expect((await sample.get(`/orders/${id}`)).status).toBe(404);
  });
});

describeWithServer('DATABASE_URL', "the sample's replica", () => {
  const servers: ThrowawayPostgres[] = [];
  beforeAll(async () => {
    servers.push(await ThrowawayPostgres.start());
    servers.push(await servers[0].startStandby());
    sample = new SampleProcess(build, {
      DATABASE_URL: servers[0].url,
      REPLICA_URL: servers[1].url,
    });
    await sample.listening();
  }, 120_000);
  afterAll(() => Promise.all([sample, ...servers].map((each) => each.stop())));

  it('lists the accounts, and the primary takes over while it is down', async () => {
    const replica = async () =>
      (await sample.get('/health')).body.info.db.readReplicas.pools['db-replica'];
    await until(async () => {
      expect((await sample.get('/accounts')).body).toHaveLength(100);
      expect((await replica()).readCount).toBeGreaterThan(0);
    }, 20_000);

    await servers[1].kill();

    await until(async () => expect((await replica()).state).toBe('down'), 20_000);
    expect((await sample.get('/accounts')).body).toHaveLength(100);
  }, 60_000);
});

describeWithServer('DATABASE_URL', "the sample's tenants", (url) => {
  startWith('TENANTS_DATABASE_URL', url, dropSchemas);

  it('counts the visits of each tenant in its own schema', async () => {
    const tenants = ['acme', 'globex', 'initech'];

    const answers = await times(30, (n) => sample.post(`/tenants/${tenants[n % 3]}/visits`));

    for (const tenant of tenants) {
      const own = answers.map(({ body }) => body).filter((body) => body.tenant === tenant);
      expect(new Set(own.map(({ schema }) => schema))).toEqual(new Set([`${namespace}_${tenant}`]));
      expect(Math.max(...own.map(({ visits }) => visits))).toBe(10);
    }
  });

  it.each(['public', 'Acme', 'constructor'])('refuses the unknown tenant %s', async (tenant) => {
    expect((await sample.post(`/tenants/${tenant}/visits`)).status).toBe(400);
  });
});

describeWithServer('REDIS_URL', "the sample's counters", (url) => {
  startWith('REDIS_URL', url, dropKeys);

  it('loses none of twenty increments at once', async () => {
    await times(20, () => sample.post('/counters/likes'));

    expect((await sample.get('/counters/likes')).body).toEqual({ value: 20 });
  });
});
