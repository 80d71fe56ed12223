import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import http, { type IncomingMessage, type RequestOptions } from 'node:http';
import { Injectable, type OnModuleDestroy } from '@nestjs/common';
import { PoolService } from 'nestjs-pool';
import { Tenant } from '../tenants/tenant.js';

const DURATION_MILLIS = 6000;
const CLIENTS_PER_POOL = 16;

const tenants = Object.values(Tenant);
const anAccount = () => randomInt(1, 101);

/** A request that keeps each pool busy. */
const REQUESTS: Record<string, () => [path: string, body?: object]> = {
  cpu: () => ['/passwords/hash', { password: 'correct horse' }],
  db: () => ['/accounts/transfers', { from: anAccount(), to: anAccount(), amount: 1 }],
  redis: () => [`/counters/load-${randomInt(20)}`],
  tenants: () => [`/tenants/${tenants[randomInt(tenants.length)]}/visits`],
};

/** The app calls its own routes, because a browser opens too few connections to fill a pool. */
@Injectable()
export class LoadService implements OnModuleDestroy {
  private endsAt = 0;

  constructor(private readonly pools: PoolService) {}

  get isRunning() {
    return performance.now() < this.endsAt;
  }

  start(app: RequestOptions) {
    if (this.isRunning) return;
    this.endsAt = performance.now() + DURATION_MILLIS;
    const clients = this.pools
      .names()
      .flatMap((pool) => Array.from({ length: CLIENTS_PER_POOL }, () => this.keepBusy(pool, app)));
    // A client that cannot reach the app any more just stops.
    void Promise.allSettled(clients);
  }

  onModuleDestroy() {
    this.endsAt = 0;
  }

  private async keepBusy(pool: string, app: RequestOptions) {
    const headers = { 'content-type': 'application/json' };
    while (this.isRunning) {
      const [path, body = {}] = REQUESTS[pool]!();
      const request = http.request({ ...app, method: 'POST', path, headers });
      const [response] = await once(request.end(JSON.stringify(body)), 'response');
      await (response as IncomingMessage).toArray();
    }
  }
}
