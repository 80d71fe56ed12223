import { randomBytes } from 'node:crypto';
import { afterAll, afterEach, beforeAll, beforeEach, expect } from '@jest/globals';
import mysql2 from 'mysql2/promise';
import { GenericKeyedObjectPool, GenericObjectPool } from 'nestjs-pool/core';
import * as mysqlEntry from 'nestjs-pool/mysql';
import * as postgresEntry from 'nestjs-pool/postgres';
import pg from 'pg';
import { TcpProxy } from '../support/tcp-proxy.js';
import { until } from '../support/until.js';

/** What differs between the two servers, so that one suite can hold both to the same promises. */
export interface Driver {
  name: string;
  variable: 'DATABASE_URL' | 'MYSQL_URL';
  factory(source: any, options?: any): any;
  transaction<R>(this: void, db: any, work: (db: any) => R): Promise<Awaited<R>>;
  urlOption: string;
  connect(url: string): Promise<any>;
  rows(db: any, sql: string): Promise<any[]>;
  sql: {
    sessionId: string;
    sleep: string;
    dropSchema(schema: string): string;
    sessions(id: number): string;
    sleeping(id: number): string;
    kill(id: number): string;
  };
}

export const postgres: Driver = {
  name: 'PostgreSQL',
  variable: 'DATABASE_URL',
  factory: postgresEntry.postgresFactory,
  transaction: postgresEntry.transaction as Driver['transaction'],
  urlOption: 'connectionString',
  async connect(url) {
    const client = new pg.Client(url);
    await client.connect();
    return client;
  },
  rows: async (db, sql) => (await db.query(sql)).rows,
  sql: {
    sessionId: 'SELECT pg_backend_pid() AS id',
    sleep: 'SELECT pg_sleep(25)',
    dropSchema: (schema) => `DROP SCHEMA ${schema} CASCADE`,
    sessions: (id) => `SELECT 1 FROM pg_stat_activity WHERE pid = ${id}`,
    sleeping: (id) => `SELECT 1 FROM pg_stat_activity WHERE pid = ${id} AND wait_event = 'PgSleep'`,
    kill: (id) => `SELECT pg_terminate_backend(${id})`,
  },
};

export const mysql: Driver = {
  name: 'MySQL',
  variable: 'MYSQL_URL',
  factory: mysqlEntry.mysqlFactory,
  transaction: mysqlEntry.transaction as Driver['transaction'],
  urlOption: 'uri',
  connect: (url) => mysql2.createConnection(url),
  rows: async (db, sql) => (await db.query(sql))[0],
  sql: {
    sessionId: 'SELECT CONNECTION_ID() AS id',
    // SLEEP() gives up by itself when its client leaves, which would hide a missing KILL.
    sleep: "SELECT BENCHMARK(100000000, MD5('busy'))",
    dropSchema: (schema) => `DROP SCHEMA ${schema}`,
    sessions: (id) => `SELECT 1 FROM information_schema.PROCESSLIST WHERE ID = ${id}`,
    sleeping: (id) =>
      `SELECT 1 FROM information_schema.PROCESSLIST WHERE ID = ${id} AND INFO LIKE '%BENCHMARK%'`,
    kill: (id) => `KILL CONNECTION ${id}`,
  },
};

/** Makes `lease.value` a handle, as it is under Nest. */
export const WITH_HANDLES = { useUsageTracking: true, removeAbandonedOnBorrow: true };

/** Gives a suite a schema with one table, a proxy to the server, and pools that it need not close. */
export function useDatabase(driver: Driver, url: string) {
  const schema = `pool_test_${randomBytes(6).toString('hex')}`;
  const pools: { close(options: object): Promise<unknown> }[] = [];
  const track = <P extends (typeof pools)[number]>(pool: P) => (pools.push(pool), pool);

  const server = {
    schema,
    table: `${schema}.items`,
    admin: undefined as any,
    proxy: undefined as unknown as TcpProxy,

    pool: ({ source, options, config, abandoned = WITH_HANDLES }: Record<string, any> = {}) =>
      track(
        new GenericObjectPool<any>(
          driver.factory(source ?? server.proxy.url, options),
          { maxTotal: 1, ...config },
          abandoned ?? undefined,
        ),
      ),
    keyedPool: (configByKey) => track(new GenericKeyedObjectPool<any>(driver.factory(configByKey))),

    insert: (db, id: number) => db.query(`INSERT INTO ${server.table} (id) VALUES (${id})`),
    ids: async (db = server.admin): Promise<number[]> =>
      (await driver.rows(db, `SELECT id FROM ${server.table} ORDER BY id`)).map((row) => row.id),
    sessionId: async (db): Promise<number> => (await driver.rows(db, driver.sql.sessionId))[0].id,
    isAlive: async (id: number) =>
      (await driver.rows(server.admin, driver.sql.sessions(id))).length > 0,
    kill: (id: number) => server.admin.query(driver.sql.kill(id)),

    /** Starts a long query, and returns once the server is running it. */
    async startLongQuery(db) {
      const id = await server.sessionId(db);
      const outcome: Promise<any> = db.query(driver.sql.sleep).catch((error) => error);
      await until(async () =>
        expect(await driver.rows(server.admin, driver.sql.sleeping(id))).toHaveLength(1),
      );
      return { id, outcome };
    },
  };

  beforeAll(async () => {
    server.admin = await driver.connect(url);
    await server.admin.query(`CREATE SCHEMA ${schema}`);
    await server.admin.query(`CREATE TABLE ${server.table} (id int PRIMARY KEY, n int DEFAULT 0)`);
  });
  beforeEach(async () => {
    server.proxy = await TcpProxy.start(url);
  });
  afterEach(async () => {
    await Promise.all(pools.splice(0).map((pool) => pool.close({ timeoutMillis: 100 })));
    await server.proxy.close();
    await server.admin.query(`DELETE FROM ${server.table}`);
  });
  afterAll(async () => {
    await server.admin.query(driver.sql.dropSchema(schema));
    await server.admin.end();
  });
  return server;
}

export function gate() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}
