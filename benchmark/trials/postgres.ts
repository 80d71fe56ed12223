import { postgresFactory } from 'nestjs-pool/postgres';
import { GenericObjectPool } from 'nestjs-pool/core';
import pg from 'pg';
import { max, SELECT, timeCalls, values } from './postgres-load.js';

const contenders = {
  'pg.Pool'(connectionString: string) {
    const pool = new pg.Pool({ connectionString, max, connectionTimeoutMillis: 30_000 });
    return () => pool.query(SELECT, values);
  },
  'pool.use()'(url: string) {
    const pool = new GenericObjectPool(postgresFactory(url), { maxTotal: max });
    return () => pool.use((db) => db.query(SELECT, values));
  },
  async 'PoolService.run()'(url: string) {
    const { startContext } = await import('./pooled-context.js');
    const { pools } = await startContext({
      factory: postgresFactory(url),
      config: { maxTotal: max },
    });
    return () => pools.run('default', (db: pg.Client) => db.query(SELECT, values));
  },
};

export default async function (name: keyof typeof contenders) {
  return timeCalls(await contenders[name](process.env.DATABASE_URL!));
}
