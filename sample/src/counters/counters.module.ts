import { Module } from '@nestjs/common';
import { PoolModule } from 'nestjs-pool';
import { redisFactory } from 'nestjs-pool/redis';
import { settings } from '../settings.js';
import { CountersController } from './counters.controller.js';

@Module({
  imports: [
    PoolModule.forFeatureAsync([
      {
        name: 'redis',
        useFactory: () => ({
          factory: redisFactory(settings.redisUrl!),
          config: { maxTotal: 8, minIdle: 1 },
          // Each command counts as use, so a caller that keeps retrying is not taken for a leak.
          abandoned: { useUsageTracking: true },
        }),
      },
    ]),
  ],
  controllers: [CountersController],
})
export class CountersModule {}
