import { Module } from '@nestjs/common';
import { PoolModule } from 'nestjs-pool';
import { workerFactory } from 'nestjs-pool/worker';
import { PasswordsController } from './passwords.controller.js';

@Module({
  imports: [
    PoolModule.forFeature([
      {
        name: 'cpu',
        factory: workerFactory(new URL('./password.tasks.js', import.meta.url)),
        config: {
          maxTotal: 4,
          minIdle: 1,
          maxWaiters: 100,
          maxWaitMillis: '10s',
          createTimeoutMillis: '10s',
          timeBetweenEvictionRunsMillis: '1s',
        },
        abandoned: {
          // Long enough to try Revoke on the admin page first.
          removeAbandonedTimeout: '15s',
          // So that a leak report has the line that last used the thread.
          useUsageTracking: true,
        },
      },
    ]),
  ],
  controllers: [PasswordsController],
})
export class PasswordsModule {}
