import { Module } from '@nestjs/common';
import { drizzle, NodePgDatabase } from 'drizzle-orm/node-postgres';
import { type GenericObjectPool, getPoolToken, PoolModule } from 'nestjs-pool';
import { createPgPool, postgresFactory } from 'nestjs-pool/postgres';
import type { Client } from 'pg';
import { settings } from '../settings.js';
import { AccountsController } from './accounts.controller.js';
import { AccountsService } from './accounts.service.js';
import { OrdersController } from './orders.controller.js';
import { OrdersSchema } from './orders.schema.js';
import { OrdersService } from './orders.service.js';
import { ReportsController } from './reports.controller.js';

const factoryFor = (connectionString: string | undefined) =>
  postgresFactory(
    { connectionString, options: `-c search_path=${settings.namespace}` },
    { poolPreparedStatements: true },
  );

const replicas = settings.replicaUrl
  ? [{ name: 'db-replica', useFactory: () => ({ factory: factoryFor(settings.replicaUrl) }) }]
  : [];

@Module({
  imports: [
    PoolModule.forFeatureAsync([
      {
        name: 'db',
        useFactory: () => ({
          factory: factoryFor(settings.databaseUrl),
          config: { maxTotal: 10, minIdle: 2 },
          readReplicas: { pools: replicas.map(({ name }) => name), maxLagMillis: '2s' },
          // Longer than the slow report may run.
          abandoned: { removeAbandonedTimeout: '15s' },
        }),
      },
      ...replicas,
    ]),
  ],
  controllers: [AccountsController, OrdersController, ReportsController],
  providers: [
    {
      provide: NodePgDatabase,
      inject: [getPoolToken('db')],
      useFactory: (pool: GenericObjectPool<Client>) => drizzle(createPgPool(pool)),
    },
    AccountsService,
    OrdersSchema,
    OrdersService,
  ],
})
export class OrdersModule {}
