import type { IncomingMessage } from 'node:http';
import { Controller, Get, HttpCode, Post, Req } from '@nestjs/common';
import { PoolService } from 'nestjs-pool';
import { LeakLog } from './leak-log.service.js';
import { LoadService } from './load.service.js';

@Controller('dashboard')
export class DashboardController {
  constructor(
    private readonly pools: PoolService,
    private readonly leaks: LeakLog,
    private readonly load: LoadService,
  ) {}

  /** Shows how to read pools from your own code. The page at `/pools` does not need it. */
  @Get()
  state() {
    const pools = this.pools.names().map((name) => {
      const pool = this.pools.get(name);
      const holders = pool
        .holders()
        .map(({ holder, key, heldMillis }) => ({ holder, key, heldMillis }));
      return { name, maxTotal: pool.config.maxTotal, stats: pool.stats(), holders };
    });
    return { pools, leaks: this.leaks.recent, isUnderLoad: this.load.isRunning };
  }

  @Post('load')
  @HttpCode(202)
  sendLoad(@Req() { socket }: IncomingMessage) {
    // The socket's own address, since a Host header could point the load anywhere.
    this.load.start({ host: socket.localAddress, port: socket.localPort });
  }
}
