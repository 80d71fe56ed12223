import { Module, type Type, ValidationPipe } from '@nestjs/common';
import { APP_PIPE } from '@nestjs/core';
import { PoolModule } from 'nestjs-pool';
import { PoolAdminModule } from 'nestjs-pool/admin';
import { CountersModule } from './counters/counters.module.js';
import { DashboardModule } from './dashboard/dashboard.module.js';
import { HealthModule } from './health/health.module.js';
import { MetricsModule } from './metrics/metrics.module.js';
import { OrdersModule } from './orders/orders.module.js';
import { PasswordsModule } from './passwords/passwords.module.js';
import { settings } from './settings.js';
import { TenantsModule } from './tenants/tenants.module.js';

const validationPipe = new ValidationPipe({
  // The DTOs are flat, so they do not need class-transformer.
  transformerPackage: {
    plainToInstance: <T>(Dto: Type<T>, body: unknown) => Object.assign(new Dto() as T & {}, body),
    classToPlain: (dto) => dto as object,
  },
});

@Module({
  imports: [
    PoolModule.forRoot({
      // These limits are short so that you can watch them work. A real app gives a holder minutes.
      defaults: {
        config: { maxWaitMillis: '3s', createTimeoutMillis: '3s' },
        keyedConfig: { maxWaitMillis: '3s', createTimeoutMillis: '3s' },
        abandoned: {
          removeAbandonedOnMaintenance: true,
          removeAbandonedTimeout: '3s',
          logAbandoned: true,
        },
      },
    }),
    PoolAdminModule.register({
      path: 'pools',
      // The sample has no login. A real app lists its guards here.
      guards: [],
      allowChanges: ['127.0.0.1', '::1', 'localhost'].includes(settings.host),
    }),
    DashboardModule,
    HealthModule,
    MetricsModule,
    PasswordsModule,
    ...(settings.databaseUrl ? [OrdersModule] : []),
    ...(settings.redisUrl ? [CountersModule] : []),
    ...(settings.tenantsDatabaseUrl ? [TenantsModule] : []),
  ],
  providers: [{ provide: APP_PIPE, useValue: validationPipe }],
})
export class AppModule {}
