import { AsyncLocalStorage } from 'node:async_hooks';
import { randomBytes } from 'node:crypto';
import { afterAll, afterEach, beforeAll } from '@jest/globals';
import { Test, type TestingModule } from '@nestjs/testing';
import { PoolModule, PoolService } from 'nestjs-pool';
import { createPgPool, postgresFactory } from 'nestjs-pool/postgres';
import pg from 'pg';

/** Enough uses of a text to have it prepared, and then served from the cache. */
export const WARM = 8;

export async function repeat(times: number, work: (index: number) => unknown) {
  for (let index = 0; index < times; index++) await work(index);
}

/** All that a caller can see of a statement, but for the ids that the server gives its objects. */
export const outcomeOf = (promise: Promise<any>) =>
  promise.then(
    ({ command, rowCount, rows, fields }) => ({
      command,
      rowCount,
      rows,
      fields: fields?.map(({ name, dataTypeID: id }) => [name, id < 16_384 ? id : 'own type']),
    }),
    ({ code, message, position }) => ({ code, message, position }),
  );

/** Gives a suite a database of its own, another connection to it, and pools that it need not close. */
export function useCacheDatabase(serverUrl: string) {
  const name = `cache_test_${randomBytes(6).toString('hex')}`;
  const url = Object.assign(new URL(serverUrl), { pathname: name }).href;
  const owner = new pg.Client(serverUrl);
  const admin = new pg.Client(url);
  const settings = new AsyncLocalStorage<any>();
  const apps: TestingModule[] = [];
  const closePools = () => Promise.all(apps.splice(0).map((app) => app.close()));

  beforeAll(async () => {
    await owner.connect();
    await owner.query(`CREATE DATABASE ${name} TEMPLATE template0`);
    await owner.query(`ALTER DATABASE ${name} SET synchronous_commit = off`);
    await owner.query(`ALTER DATABASE ${name} SET TimeZone = 'UTC'`);
    await owner.query(`CREATE ROLE ${name}`);
    await admin.connect();
  }, 120_000);
  afterEach(closePools);
  afterAll(async () => {
    await admin.end();
    await owner.query(`DROP DATABASE ${name} WITH (FORCE)`);
    await owner.query(`DROP ROLE ${name}`);
    await owner.end();
  }, 120_000);

  return {
    url,
    admin,
    role: name,
    settings,
    closePools,
    async open({ source = url, maxTotal = 1, ...options }: Record<string, any> = {}) {
      const factory = postgresFactory(source as string, {
        poolPreparedStatements: true,
        ...options,
      });
      const pools = [{ name: 'db', factory, config: { maxTotal } }];
      const imports = [PoolModule.forRoot({ pools, shutdownTimeoutMillis: 0 })];
      const app = await Test.createTestingModule({ imports }).compile();
      app.useLogger(false);
      apps.push(await app.init());
      const service = app.get(PoolService);
      const pool = service.get<any>('db');
      return {
        pool,
        pools: service,
        db: createPgPool(pool) as any,
        stats: () => pool.stats().statementCache!,
      };
    },
    /** Makes the schemas `public` and `other` anew, each with a type `kind` and a table `t`. */
    async reset() {
      for (const schema of ['other', 'public']) {
        await admin.query(`
          DROP SCHEMA IF EXISTS ${schema} CASCADE; CREATE SCHEMA ${schema};
          GRANT ALL ON SCHEMA ${schema} TO PUBLIC;
          CREATE TYPE ${schema}.kind AS ENUM ('a');
          CREATE TABLE ${schema}.t (id int, s varchar(10), e ${schema}.kind, at timestamp, x real);
          GRANT ALL ON ${schema}.t TO PUBLIC;
          INSERT INTO ${schema}.t VALUES (1, '${schema}')`);
      }
    },
  };
}
