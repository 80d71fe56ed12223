import { AsyncLocalStorage } from 'node:async_hooks';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { PoolModule, PoolService } from 'nestjs-pool';
import { createPgPool, postgresFactory } from 'nestjs-pool/postgres';
import { max, SELECT, timeCalls, values } from './postgres-load.js';

const contenders = {
  "the replica's own drop-in"(pools: PoolService) {
    const db = createPgPool(pools.get('replica'));
    return () => db.query(SELECT, values);
  },
  /** Every request of an app has one, and before Node 24 the first slows down all promises. */
  'the same, in an async context'(pools: PoolService) {
    const db = createPgPool(pools.get('replica'));
    const storage = new AsyncLocalStorage();
    return () => storage.run({}, () => db.query(SELECT, values));
  },
  'replica: true'(pools: PoolService) {
    const db = createPgPool(pools.get('db'), { replica: true });
    return () => db.query(SELECT, values);
  },
  'PoolService.onReplica()'(pools: PoolService) {
    const db = createPgPool(pools.get('db'));
    return () => pools.onReplica('db', () => db.query(SELECT, values));
  },
};

/** A read on a replica. Without `REPLICA_URL`, the primary's server stands in for one. */
export default async function (name: keyof typeof contenders) {
  const { DATABASE_URL: url, REPLICA_URL: replicaUrl = url } = process.env;
  const definitions = [
    { name: 'db', factory: postgresFactory(url!), readReplicas: { pools: ['replica'] } },
    { name: 'replica', factory: postgresFactory(replicaUrl!), config: { maxTotal: max } },
  ];

  @Module({ imports: [PoolModule.forRoot({ pools: definitions })] })
  class AppModule {}

  const app = await NestFactory.createApplicationContext(AppModule, { logger: false });
  const pools = app.get(PoolService);
  const round = timeCalls(contenders[name](pools));
  return async (millis: number) => {
    const figures = await round(millis);
    if (pools.get('db').stats().borrowedCount > 0) throw new Error('The primary served a read');
    return figures;
  };
}
