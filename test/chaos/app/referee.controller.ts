import { writeFileSync } from 'node:fs';
import { Body, Controller, Get, type OnModuleInit, Param, Post } from '@nestjs/common';
import { PoolService } from 'nestjs-pool';
import { sharing } from './sharing-watch.js';

/** Tells the run what happened inside the app: on request, and in a file as the process exits. */
@Controller('referee')
export class RefereeController implements OnModuleInit {
  private readonly unhandled: string[] = [];
  private readonly cancels: Record<string, number> = {};
  private readonly revoked: unknown[] = [];

  constructor(private readonly pools: PoolService) {}

  onModuleInit() {
    const note = (error: any) => this.unhandled.push(String(error?.stack ?? error));
    process.on('unhandledRejection', note).on('warning', note);
    process.on('exit', () => writeFileSync('verdict.json', JSON.stringify(this.verdict())));

    for (const name of this.pools.names()) {
      const pool = this.pools.get(name).on('revoked', ({ holder }) => this.revoked.push(holder));
      pool.on('cancel', ({ cause }) => (this.cancels[cause] = (this.cancels[cause] ?? 0) + 1));
      pool.setAbandonedConfig({
        removeAbandonedOnBorrow: true,
        removeAbandonedTimeout: '1s',
        useUsageTracking: name === 'redis',
      });
    }
  }

  @Get()
  verdict() {
    const pools = this.pools.names().map((name) => {
      const pool = this.pools.get(name);
      return [name, { maxTotal: pool.config.maxTotal, ...pool.stats() }];
    });
    const { unhandled, revoked, cancels } = this;
    return { pools: Object.fromEntries(pools), unhandled, revoked, cancels, ...sharing };
  }

  /** For runs with no hung holder, where reclaiming could only hit one that a busy machine delays. */
  @Post('config/:pool')
  reconfigure(@Param('pool') name: string, @Body() changes: object) {
    const pool = this.pools.get(name);
    pool.setAbandonedConfig(null);
    pool.reconfigure(changes);
  }

  @Get('heap')
  heap() {
    gc!();
    gc!();
    return { bytes: process.memoryUsage().heapUsed };
  }
}
