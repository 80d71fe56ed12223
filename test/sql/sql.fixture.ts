import { afterEach } from '@jest/globals';
import mysql2 from 'mysql2/promise';
import pg from 'pg';
import { type Driver, postgres } from '../integration/postgres-mysql.fixture.js';

export const failure = new Error('no stock');
export const fail = () => Promise.reject(failure);
export const ignore = () => {};
export const aborted = { code: 'TRANSACTION_ABORTED' };

export const outcomeOf = (work: PromiseLike<unknown>) =>
  work.then(
    () => 'resolved',
    () => 'rejected',
  );

export async function withClient(orm, work: (client) => unknown): Promise<any> {
  const client = await orm.connect();
  try {
    return await work(client);
  } finally {
    client.release();
  }
}

/** Gives a suite the driver's own pool of one connection, in the shape of `dropInFor()`. */
export function useDriverPools(driver: Driver, url: string) {
  const pools: { end(): Promise<void> }[] = [];
  afterEach(() => Promise.all(pools.splice(0).map((pool) => pool.end())));

  return () => {
    let pool;
    if (driver === postgres) {
      pool = new pg.Pool({ connectionString: url, max: 1 });
    } else {
      pool = mysql2.createPool({ uri: url, connectionLimit: 1 });
      pool.connect = pool.getConnection;
    }
    pools.push(pool);
    return pool;
  };
}
