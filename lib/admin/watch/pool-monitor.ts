import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, type OnModuleDestroy, type OnModuleInit } from '@nestjs/common';
import { detached } from '../../core/utils/detached.js';
import { PoolService } from '../../module/pool.service.js';
import { SAMPLE_MILLIS } from './history.js';
import { PoolWatch } from './pool-watch.js';

/** A backend that does not answer must not hold up the page that would say so. */
const PROBE_PATIENCE_MILLIS = 250;

/** Watches every pool of the app, from start-up to shutdown. */
@Injectable()
export class PoolMonitor implements OnModuleInit, OnModuleDestroy {
  /** The id tells this process from one that has taken over its host and pid. */
  readonly instance = { id: randomUUID(), host: hostname(), pid: process.pid };
  /** In the order of registration. A pool's place is its id on the page. */
  readonly watches: PoolWatch[] = [];
  isStopping = false;
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly pools: PoolService) {}

  onModuleInit(): void {
    this.watchNewPools();
    this.timer = detached(() => setInterval(() => this.takeSamples(), SAMPLE_MILLIS)).unref();
  }

  onModuleDestroy(): void {
    this.isStopping = true;
    clearInterval(this.timer);
  }

  async probe(): Promise<void> {
    if (this.isStopping) return;
    await Promise.race([
      Promise.allSettled(this.watches.map(({ backend }) => backend.refresh())),
      sleep(PROBE_PATIENCE_MILLIS, undefined, { ref: false }),
    ]);
  }

  private takeSamples(): void {
    for (const { history } of this.watches) history.takeSample();
    this.watchNewPools();
  }

  /** A lazily loaded module can add pools at any time. */
  private watchNewPools(): void {
    for (const name of this.pools.names().slice(this.watches.length)) {
      this.watches.push(new PoolWatch(this.pools.get(name)));
    }
  }
}
