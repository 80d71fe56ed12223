import { GenericObjectPool, type PooledObjectFactory } from 'nestjs-pool/core';
import { mysqlFactory } from 'nestjs-pool/mysql';
import { postgresFactory } from 'nestjs-pool/postgres';
import { openSandbox } from 'nestjs-pool/testing';
import type { Round } from '../measure.js';

interface Connection {
  query(text: string): Promise<unknown>;
}

const servers = {
  PostgreSQL: {
    factory: () => postgresFactory(process.env.DATABASE_URL!),
    truncate: (tables: string[]) => [`TRUNCATE ${tables.join(', ')}`],
  },
  MySQL: {
    factory: () => mysqlFactory(process.env.MYSQL_URL!),
    truncate: (tables: string[]) => tables.map((table) => `TRUNCATE ${table}`),
  },
};

/** Each round makes its tables and drops them, which is not timed. */
export default function (server: keyof typeof servers, name: string): Round {
  const { factory, truncate } = servers[server];
  const pool = new GenericObjectPool(factory() as unknown as PooledObjectFactory<Connection>);
  const tables = Array.from({ length: 20 }, (_, index) => `pool_bench_${process.pid}_${index}`);
  const send = (texts: string[]) =>
    pool.use(async (db) => {
      for (const text of texts) await db.query(text);
    });

  async function test(): Promise<void> {
    const sandbox = name === 'openSandbox()' ? await openSandbox(pool) : undefined;
    await send([`INSERT INTO ${tables[0]} VALUES (1, 'a')`]);
    await (sandbox ? sandbox.close() : send(truncate(tables)));
  }

  return async (millis) => {
    await send(tables.map((table) => `CREATE TABLE ${table} (id int PRIMARY KEY, name text)`));
    await test();
    const startedAt = performance.now();
    let count = 0;
    for (; performance.now() - startedAt < millis; count++) await test();
    const rate = (count * 1000) / (performance.now() - startedAt);
    await send([`DROP TABLE ${tables.join(', ')}`]);
    return { rate };
  };
}
