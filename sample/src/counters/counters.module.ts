import { Module } from '@nestjs/common';
import { PoolModule } from 'nestjs-pool';
import { redisBudget, redisFactory } from 'nestjs-pool/redis';
import { settings } from '../settings.js';
import { CountersController } from './counters.controller.js';

/** A cap on the connections of all running copies of the sample together. */
const fleetCap = process.env.REDIS_BUDGET?.trim();

@Module({
  imports: [
    PoolModule.forFeatureAsync([
      {
        name: 'redis',
        useFactory: () => ({
          factory: redisFactory(settings.redisUrl!),
          config: { maxTotal: 8, minIdle: 1 },
          budget: fleetCap
            ? redisBudget(settings.redisUrl!, { name: settings.namespace, maxTotal: fleetCap })
            : undefined,
          // Each command counts as use, so a caller that keeps retrying is not taken for a leak.
          abandoned: { useUsageTracking: true },
        }),
      },
    ]),
  ],
  controllers: [CountersController],
})
export class CountersModule {}
