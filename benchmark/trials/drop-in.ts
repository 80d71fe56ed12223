import { setTimeout as sleep } from 'node:timers/promises';
import { GenericObjectPool } from 'nestjs-pool/core';
import { createPgPool, postgresFactory } from 'nestjs-pool/postgres';
import pg from 'pg';
import { max, SELECT, timeCalls, values } from './postgres-load.js';

const contenders = {
  'pg.Pool': (connectionString: string) =>
    new pg.Pool({ connectionString, max, connectionTimeoutMillis: 30_000 }),
  'createPgPool()': (url: string) =>
    createPgPool(new GenericObjectPool(postgresFactory(url), { maxTotal: max })),
};

/** One query, or with `pauseMillis` two, as in a route that waits for a third party between them. */
export default function (name: keyof typeof contenders, pauseMillis = 0) {
  const pool = contenders[name](process.env.DATABASE_URL!);
  const select = () => pool.query(SELECT, values);
  if (pauseMillis === 0) return timeCalls(select);
  return timeCalls(async () => {
    await select();
    await sleep(pauseMillis);
    await select();
  });
}
