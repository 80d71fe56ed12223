import { expect, it } from '@jest/globals';
import { Controller, Get, Injectable, type NestInterceptor, UseInterceptors } from '@nestjs/common';
import { InjectPool, PoolService, Transactional } from 'nestjs-pool';
import { createPgPool, postgresFactory } from 'nestjs-pool/postgres';
import { from, lastValueFrom } from 'rxjs';
import { describeWithServer } from '../support/servers.js';
import { ADAPTERS, startApp } from './start-app.js';

@Injectable()
class InTransaction implements NestInterceptor {
  constructor(private readonly pools: PoolService) {}

  intercept(_context, next) {
    return from(this.pools.transaction('db', () => lastValueFrom(next.handle())));
  }
}

@Controller()
class Routes {
  private readonly pg;

  constructor(@InjectPool('db') private readonly pool) {
    this.pg = createPgPool(pool);
  }

  @Get('orders/:id')
  async holder() {
    const client = await this.pg.connect();
    const [{ holder }] = this.pool.holders();
    client.release();
    return holder;
  }

  private async transactionId() {
    return (await this.pg.query('SELECT txid_current()')).rows[0].txid_current;
  }

  @Get('wrapped')
  @Transactional('db', { propagation: 'nested' })
  @UseInterceptors(InTransaction)
  async wrapped() {
    const ids = [await this.transactionId(), await this.transactionId()];
    return { transactions: new Set(ids).size, borrows: this.pool.stats().borrowedCount };
  }
}

describeWithServer('DATABASE_URL', 'a route that uses a drop-in pool', (url) => {
  const start = (adapter) =>
    startApp(adapter, { controllers: [Routes], db: { factory: postgresFactory(url) } });

  it.each(ADAPTERS)('is named as the holder on %s, with no decorator', async (adapter) => {
    expect((await (await start(adapter)).get('/orders/7')).text).toBe('GET /orders/:id');
  });

  it.each(ADAPTERS)("stays in an outer interceptor's transaction on %s", async (adapter) => {
    const { text } = await (await start(adapter)).get('/wrapped');
    expect(JSON.parse(text)).toEqual({ transactions: 1, borrows: 1 });
  });
});
