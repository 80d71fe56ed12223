// Only compiled. An app that names its pools' types.
import { PoolModule, type PoolService } from 'nestjs-pool';
import type { Client } from 'pg';
import { exactly } from '../exactly.js';

interface Counter {
  next(): number;
}

declare module 'nestjs-pool' {
  interface PoolTypes {
    db: Client;
    counter: Counter;
  }
}

export async function infersObjectsAndResults(pools: PoolService) {
  await pools.run('counter', (counter) => exactly<Counter & object>()(counter));
  exactly<number>()(await pools.run('counter', (counter) => counter.next()));
  exactly<string>()(await pools.run('counter', async (counter) => String(counter.next())));

  await pools.transaction('db', (db) => exactly<Client & object>()(db));
  const count = async (db: Client) => (await db.query('SELECT 1')).rows.length;
  exactly<number>()(await pools.transaction('db', count, { isolation: 'serializable' }));

  exactly<Counter & object>()((await pools.get('counter').borrow()).value);
}

export function takesSettingsFromTheEnvironment(pools: PoolService) {
  const { SIZE: maxTotal, WAIT: maxWaitMillis, LIFO: lifo } = process.env;
  PoolModule.forRoot({ defaults: { config: { maxTotal, maxWaitMillis, lifo } } });
  pools.get('db').reconfigure({ maxTotal, maxWaitMillis, lifo, perKey: { a: { maxTotal } } });
  void pools.transaction('db', () => {}, { key: process.env.TENANT, isolation: undefined });
  exactly<number>()(pools.get('db').config.maxTotal);
}

export async function refusesMistakes(pools: PoolService) {
  // @ts-expect-error -- a misspelt name
  await pools.run('countr', () => {});
  // @ts-expect-error -- a misspelt name
  await pools.transaction('bd', () => {});
  // @ts-expect-error -- a misspelt name
  pools.get('bd');
  // @ts-expect-error -- another pool's method
  await pools.run('counter', (counter) => counter.query('SELECT 1'));
  // @ts-expect-error -- another pool's object
  await pools.run('counter', (db: Client) => db.query('SELECT 1'));
}
