// Uses the parts that a minifier or a bundler could break, and prints what each one did.
import { Controller, Get, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { InjectPool, PoolModule, PoolService, Transactional } from 'nestjs-pool';
import { PoolAdminModule } from 'nestjs-pool/admin';
import type { GenericObjectPool } from 'nestjs-pool/core';
import { PoolTelemetryModule } from 'nestjs-pool/otel';
import { createPgPool, postgresFactory } from 'nestjs-pool/postgres';
import { workerFactory } from 'nestjs-pool/worker';
import type { Client } from 'pg';
import { AppModule } from '../src/app.module.js';

@Injectable()
class Sessions {
  private readonly db;

  constructor(@InjectPool('db') pool: GenericObjectPool<Client>) {
    this.db = drizzle(createPgPool(pool));
  }

  /** How many transactions two statements run in. */
  private async count(db: Pick<Sessions['db'], 'execute'>): Promise<number> {
    const results = await Promise.all([1, 2].map(() => db.execute(sql`SELECT txid_current()`)));
    return new Set(results.map(({ rows }) => rows[0].txid_current)).size;
  }

  @Transactional('db')
  async inOurs(): Promise<number> {
    return this.count(this.db);
  }

  /** Drizzle takes a connection for its transaction only from what it knows to be a pool. */
  inDrizzles(): Promise<number> {
    return this.db.transaction((tx) => this.count(tx));
  }

  inNone(): Promise<number> {
    return this.count(this.db);
  }
}

@Controller()
class Routes {
  constructor(
    private readonly pools: PoolService,
    private readonly sessions: Sessions,
  ) {}

  @Get('transactions')
  async transactions() {
    const { sessions } = this;
    return [await sessions.inOurs(), await sessions.inDrizzles(), await sessions.inNone()];
  }

  @Get('worker')
  worker() {
    return this.pools.run('cpu', (worker) => worker.double(21));
  }

  @Get('refused')
  refused() {
    const borrow = () => this.pools.run('counter', () => {}, { isolated: true });
    return this.pools.run('counter', borrow);
  }
}

@Module({
  imports: [
    AppModule,
    PoolModule.forFeature([
      { name: 'db', factory: postgresFactory(process.env.DATABASE_URL!) },
      { name: 'cpu', factory: workerFactory('./tasks.cjs') },
    ]),
    PoolAdminModule.register({ path: 'pools', guards: [] }),
    PoolTelemetryModule,
  ],
  controllers: [Routes],
  providers: [Sessions],
})
class BundledModule {}

async function main(): Promise<void> {
  const app = await NestFactory.create(BundledModule, { logger: ['fatal'], abortOnError: false });
  await app.listen(0, '127.0.0.1');
  const get = async (path: string) => fetch(`${await app.getUrl()}/${path}`);
  const outcomes = {
    isMinified: Sessions.name !== 'Sessions' && PoolService.name !== 'PoolService',
    counts: await (await get('')).json(),
    transactions: await (await get('transactions')).json(),
    worker: await (await get('worker')).json(),
    refused: (await get('refused')).status,
    adminPage: (await (await get('pools')).text()).includes('<html'),
    adminState: (await (await get('pools/state')).text()).includes('"counter"'),
  };
  await app.close();
  console.log(JSON.stringify(outcomes));
}

void main();
