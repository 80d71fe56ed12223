import { afterEach, expect } from '@jest/globals';
import { Test, type TestingModule } from '@nestjs/testing';
import { PoolModule, PoolService } from 'nestjs-pool';
import { createMysqlPool } from 'nestjs-pool/mysql';
import { createPgPool } from 'nestjs-pool/postgres';
import { until } from '../support/until.js';
import { type Driver, postgres } from './postgres-mysql.fixture.js';

/** A drop-in pool of either driver, in the one shape that the suites use. */
export function dropInFor(driver: Driver, pool, options?) {
  if (driver === postgres) return createPgPool(pool, options) as any;
  const promised = createMysqlPool(pool, options).promise();
  return Object.assign(promised, { connect: () => promised.getConnection() }) as any;
}

/** What every ORM's own `transaction()` does. */
export async function ormTransaction(orm, work: (client) => unknown, begin = 'BEGIN') {
  const client = await orm.connect();
  try {
    await client.query(begin);
    const result = await work(client);
    await client.query('COMMIT');
    return result;
  } catch (error) {
    await client.query('ROLLBACK');
    throw error;
  } finally {
    client.release();
  }
}

/** Gives a suite apps with one pool, `db`, and checks after each test that no lease is left. */
export function useApps(driver: Driver, source: () => unknown) {
  const apps: TestingModule[] = [];
  afterEach(async () => {
    for (const app of apps.splice(0)) {
      try {
        await until(() => expect(app.get(PoolService).get('db').holders()).toEqual([]));
      } finally {
        await app.close();
      }
    }
  });

  return async ({ providers = [], config, abandoned, factory }: Record<string, any> = {}) => {
    const db = {
      name: 'db',
      factory: factory ?? driver.factory(source()),
      config: { maxTotal: 1, maxWaitMillis: 10_000, ...config },
      abandoned,
    };
    const app = await Test.createTestingModule({
      imports: [PoolModule.forRoot({ pools: [db], shutdownTimeoutMillis: 100 })],
      providers,
    }).compile();
    app.useLogger(false);
    apps.push(await app.init());
    const pools = app.get(PoolService);
    const pool = pools.get<any>('db');
    return {
      app,
      pools,
      pool,
      orm: dropInFor(driver, pool),
      run: (work: (db) => unknown, options?) => pools.run('db', work, options) as Promise<any>,
      transact: (work: (db) => unknown, options?) =>
        pools.transaction('db', work, options) as Promise<any>,
    };
  };
}
