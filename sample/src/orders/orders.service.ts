import { Injectable } from '@nestjs/common';
import { eq, sql } from 'drizzle-orm';
import { NodePgDatabase } from 'drizzle-orm/node-postgres';
import { Transactional } from 'nestjs-pool';
import { AccountsService } from './accounts.service.js';
import type { PlaceOrderDto } from './orders.dto.js';
import { orders } from './orders.tables.js';

const SHOP_ACCOUNT = 1;

@Injectable()
export class OrdersService {
  constructor(
    private readonly db: NodePgDatabase,
    private readonly accounts: AccountsService,
  ) {}

  async findOne(id: number) {
    // The cast makes an id beyond the column's range a miss, not an error.
    const [order] = await this.db
      .select()
      .from(orders)
      .where(eq(orders.id, sql`${id}::bigint`));
    return order;
  }

  @Transactional('db')
  async place({ account, item, price }: PlaceOrderDto) {
    // The other service joins this transaction, with nothing passed to it.
    await this.accounts.transfer({ from: account, to: SHOP_ACCOUNT, amount: price });
    const [order] = await this.db.insert(orders).values({ account, item, price }).returning();
    return order;
  }
}
