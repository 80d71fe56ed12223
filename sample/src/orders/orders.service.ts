import { Injectable } from '@nestjs/common';
import { InjectPooled, UsePooled } from 'nestjs-pool';
import { transaction } from 'nestjs-pool/postgres';
import type { Client } from 'pg';
import { AccountsService } from './accounts.service.js';
import type { PlaceOrderDto } from './orders.dto.js';

const SHOP_ACCOUNT = 1;

export interface Order extends PlaceOrderDto {
  id: number;
}

@Injectable()
export class OrdersService {
  constructor(
    @InjectPooled('db') private readonly db: Client,
    private readonly accounts: AccountsService,
  ) {}

  @UsePooled('db')
  async findOne(id: number) {
    const { rows } = await this.db.query<Order>('SELECT * FROM orders WHERE id = $1::bigint', [id]);
    return rows[0];
  }

  @UsePooled('db')
  async place({ account, item, price }: PlaceOrderDto) {
    return transaction(this.db, async (db) => {
      // The other service joins this call's lease, and so this transaction.
      await this.accounts.transfer({ from: account, to: SHOP_ACCOUNT, amount: price });
      const { rows } = await db.query<Order>(
        'INSERT INTO orders (account, item, price) VALUES ($1, $2, $3) RETURNING *',
        [account, item, price],
      );
      return rows[0];
    });
  }
}
