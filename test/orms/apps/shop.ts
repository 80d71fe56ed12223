import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import {
  ConflictException,
  Controller,
  Get,
  Injectable,
  Module,
  Param,
  ParseIntPipe,
  Post,
  type ModuleMetadata,
} from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { InjectPooled, PoolModule, PoolService, Transactional } from 'nestjs-pool';
import { postgresFactory } from 'nestjs-pool/postgres';
import type { Client } from 'pg';

/** What each app writes with its ORM. */
export abstract class Items {
  abstract add(id: number, tenant: string): Promise<unknown>;
  abstract find(id: number): Promise<{ id: number } | null | undefined>;
}

const tenants = new AsyncLocalStorage<string | undefined>();

@Injectable()
class OrdersService {
  readonly confirmed: number[] = [];

  constructor(
    private readonly items: Items,
    @InjectPooled('db') private readonly db: Client,
    private readonly pools: PoolService,
  ) {}

  /** Writes one row through the ORM and one through the driver. An odd order then fails. */
  @Transactional('db')
  async place(id: number) {
    const tenant = tenants.getStore()!;
    await Promise.all([
      this.items.add(id, tenant),
      this.db.query('INSERT INTO items VALUES ($1, $2)', [-id, tenant]),
    ]);
    this.pools.afterCommit('db', () => void this.confirmed.push(id));
    if (id % 2 === 1) throw new ConflictException();
  }
}

@Controller()
class ShopController {
  constructor(
    private readonly items: Items,
    private readonly orders: OrdersService,
    private readonly pools: PoolService,
  ) {}

  @Post('orders/:id')
  place(@Param('id', ParseIntPipe) id: number) {
    return this.orders.place(id);
  }

  @Get('confirmed')
  confirmed() {
    return this.orders.confirmed;
  }

  @Get('items/:id')
  async find(@Param('id', ParseIntPipe) id: number) {
    return { found: Boolean(await this.items.find(id)) };
  }

  /** Makes every later borrow time out. */
  @Post('drought')
  drought() {
    const pool = this.pools.get('db');
    pool.reconfigure({ maxWaitMillis: 30 });
    pool.pause();
  }
}

/** Serves until the parent process lets go. */
export async function serve({ imports = [], providers = [] }: ModuleMetadata) {
  const factory = postgresFactory(process.env.DATABASE_URL!, {
    session() {
      const tenant = tenants.getStore();
      return tenant ? { 'app.tenant': tenant, role: process.env.TENANT_ROLE } : undefined;
    },
  });

  @Module({
    imports: [
      PoolModule.forRoot({ pools: [{ name: 'db', factory, config: { maxTotal: 3 } }] }),
      ...imports,
    ],
    controllers: [ShopController],
    providers: [OrdersService, ...providers],
  })
  class AppModule {}

  const app = await NestFactory.create(AppModule, { logger: ['fatal'], abortOnError: false });
  app.use((request: { headers: { tenant?: string } }, _response: unknown, next: () => void) =>
    tenants.run(request.headers.tenant, next),
  );
  await app.listen(0, '127.0.0.1');
  process.send!(await app.getUrl());
  await once(process, 'disconnect');
  await app.close();
}
