import { Module } from '@nestjs/common';
import { PoolModule } from 'nestjs-pool';
import { postgresFactory } from 'nestjs-pool/postgres';
import { settings } from '../settings.js';
import { AccountsController } from './accounts.controller.js';
import { AccountsService } from './accounts.service.js';
import { OrdersController } from './orders.controller.js';
import { OrdersSchema } from './orders.schema.js';
import { OrdersService } from './orders.service.js';

@Module({
  imports: [
    PoolModule.forFeatureAsync([
      {
        name: 'db',
        useFactory: () => ({
          factory: postgresFactory({
            connectionString: settings.databaseUrl,
            options: `-c search_path=${settings.namespace}`,
          }),
          config: { maxTotal: 10, minIdle: 2 },
        }),
      },
    ]),
  ],
  controllers: [AccountsController, OrdersController],
  providers: [AccountsService, OrdersSchema, OrdersService],
})
export class OrdersModule {}
