import { afterAll, afterEach, beforeAll, expect } from '@jest/globals';
import { PoolHealthIndicator, PoolModule, PoolService } from 'nestjs-pool';
import { type Driver, mysql, postgres } from '../integration/postgres-mysql.fixture.js';
import { dropInFor } from '../integration/sql-app.fixture.js';
import { boot, moduleOf } from '../nest/start-app.js';
import { TcpProxy } from '../support/tcp-proxy.js';
import { ThrowawayMysql } from '../support/throwaway-mysql.js';
import { ThrowawayPostgres } from '../support/throwaway-postgres.js';
import { until } from '../support/until.js';

export const DRIVERS = [postgres, mysql];

export const soon = (assertion: () => unknown) => until(assertion, 20_000);

async function startServers(driver: Driver): Promise<any[]> {
  if (driver === mysql) {
    const primary = await ThrowawayMysql.start({ binlog: true });
    return [primary, await primary.startReplica()];
  }
  const primary = await ThrowawayPostgres.start();
  return [primary, await primary.startStandby(), await primary.startStandby()];
}

/** Gives a suite a primary with two standbys, or on MySQL one replica, and apps that use them. */
export function useCluster(driver: Driver) {
  const proxies: TcpProxy[] = [];
  const names = driver === mysql ? ['db-1'] : ['db-1', 'db-2'];
  const port = driver === mysql ? '@@port' : 'inet_server_port()';
  const table = driver === mysql ? 'test.items' : 'items';
  let nextId = 1;

  const cluster = {
    names,
    servers: [] as any[],
    get primary() {
      return cluster.servers[0];
    },
    get replicas() {
      return cluster.servers.slice(1);
    },
    whereSql: `SELECT port FROM (SELECT ${port} AS port) AS server`,

    /** The name of the pool whose server answers. */
    async where(db) {
      const [row] = await driver.rows(db, cluster.whereSql);
      return ['db', ...names][
        cluster.servers.findIndex(({ url }) => url.includes(`:${row.port}/`))
      ];
    },
    /** Adds a new row, and gives its id. */
    async insert(db = cluster.primary) {
      const id = nextId++;
      await db.query(`INSERT INTO ${table} VALUES (${id})`);
      return id;
    },
    sees: async (db, id: number) =>
      (await driver.rows(db, `SELECT id FROM items WHERE id = ${id}`)).length === 1,
    setReplaying: (isReplaying: boolean) =>
      Promise.all(cluster.replicas.map((replica) => replica.setReplaying(isReplaying))),
    async caughtUp() {
      const sql = `SELECT id FROM ${table} WHERE id = ${await cluster.insert()}`;
      for (const replica of cluster.replicas)
        await soon(async () => expect(await replica.query(sql)).toHaveLength(1));
    },
    async proxyTo({ url }) {
      proxies.push(await TcpProxy.start(url));
      return proxies.at(-1)!;
    },

    /** `sources` are the factories' first arguments, the primary's first. */
    definitions({ sources, maxLagMillis = '20s', config, options }: Record<string, any> = {}) {
      const given: unknown[] = sources ?? cluster.servers.map(({ url }) => url);
      const pools = names.slice(0, given.length - 1);
      return given.map((source, index) => ({
        name: ['db', ...pools][index],
        factory: driver.factory(source, options),
        config: { maxWaitMillis: 20_000, ...config },
        ...(index === 0 && { readReplicas: { pools, maxLagMillis } }),
      }));
    },

    async boot({ providers = [], ...setup }: Record<string, any> = {}) {
      const pooling = { pools: cluster.definitions(setup), shutdownTimeoutMillis: 0 };
      const booted = await boot(
        moduleOf({
          imports: [PoolModule.forRoot(pooling)],
          providers: [PoolHealthIndicator, ...providers],
        }),
      );
      return { ...booted, ...toolsOf(driver, booted.app) };
    },

    /** As `boot()`, once every replica gets reads. */
    async start(setup?: Record<string, any>) {
      const app = await cluster.boot(setup);
      await app.allReady();
      return app;
    },
  };

  beforeAll(async () => {
    cluster.servers = await startServers(driver);
    await cluster.primary.query(`CREATE TABLE ${table} (id int PRIMARY KEY)`);
    await cluster.caughtUp();
  }, 240_000);
  afterEach(async () => {
    await Promise.all(proxies.splice(0).map((proxy) => proxy.close()));
  });
  afterAll(() => Promise.all(cluster.servers.map((server) => server.stop())), 60_000);
  return cluster;
}

export function toolsOf(driver: Driver, app) {
  const pools: PoolService = app.get(PoolService);
  const pool = pools.get<any>('db');
  const health = new PoolHealthIndicator(pools);
  const status = async (key?: string) =>
    (await health.check('db', { key, timeoutMillis: 1 })).db.readReplicas!;
  const states = async (key?: string) =>
    Object.values((await status(key)).pools).map(({ state }) => state);
  return {
    pools,
    pool,
    health,
    status,
    states,
    orm: dropInFor(driver, pool),
    onReplica: (work: () => unknown) => pools.onReplica('db', work) as Promise<any>,
    allReady: (key?: string) =>
      soon(async () => expect(new Set(await states(key))).toEqual(new Set(['ready']))),
    /** Resolves to the replica's status once it matches. */
    becomes: (name: string, expected: Record<string, unknown>): Promise<any> =>
      soon(async () => {
        const own = (await status()).pools[name];
        expect(own).toMatchObject(expected);
        return own;
      }),
    fallbacks: async () =>
      Object.fromEntries(
        Object.entries((await status()).fallbackCountByReason).filter(([, count]) => count > 0),
      ),
  };
}
