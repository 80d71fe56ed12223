import { ConflictException, Injectable, NotFoundException } from '@nestjs/common';
import { InjectPooled, UsePooled } from 'nestjs-pool';
import { transaction } from 'nestjs-pool/postgres';
import type { Client } from 'pg';
import type { TransferDto } from './orders.dto.js';

export interface Account {
  id: number;
  balance: number;
}

/** A singleton. `db` stands for whichever connection the running call holds. */
@Injectable()
export class AccountsService {
  constructor(@InjectPooled('db') private readonly db: Client) {}

  @UsePooled('db')
  async findAll() {
    const { rows } = await this.db.query<Account>('SELECT id, balance FROM accounts ORDER BY id');
    return rows;
  }

  @UsePooled('db')
  async transfer({ from, to, amount }: TransferDto) {
    await transaction(this.db, async (db) => {
      // Locking in the order of the ids keeps opposite transfers from deadlocking.
      const { rows } = await db.query<Account>(
        'SELECT id, balance FROM accounts WHERE id IN ($1, $2) ORDER BY id FOR UPDATE',
        [from, to],
      );
      const balances = new Map(rows.map(({ id, balance }) => [id, balance]));
      const missing = [from, to].find((id) => !balances.has(id));
      if (missing) throw new NotFoundException(`There is no account ${missing}`);
      if (balances.get(from)! < amount) throw new ConflictException('The balance is too low');

      await db.query('UPDATE accounts SET balance = balance - $2 WHERE id = $1', [from, amount]);
      await db.query('UPDATE accounts SET balance = balance + $2 WHERE id = $1', [to, amount]);
    });
  }
}
