import { postgresFactory } from 'nestjs-pool/postgres';
import { GenericObjectPool } from 'nestjs-pool/core';
import pg from 'pg';
import { quantile, rateOf } from '../measure.js';

const CALLERS = 100;
const max = 10;

/** The catalogue has a primary key, so the benchmark need make no table. */
const SELECT = 'SELECT typname FROM pg_type WHERE oid = $1';
const values = [25];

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
  const select = await contenders[name](process.env.DATABASE_URL!);
  return async (millis: number) => {
    const latencies: number[] = [];
    const figures = await rateOf(CALLERS, async (more) => {
      while (more()) {
        const startedAt = performance.now();
        await select();
        latencies.push(performance.now() - startedAt);
      }
    })(millis);
    return { ...figures, p99: quantile(latencies, 0.99) };
  };
}
