import { ConflictException, Injectable, NotFoundException } from '@nestjs/common';
import { eq, inArray, sql } from 'drizzle-orm';
import { NodePgDatabase } from 'drizzle-orm/node-postgres';
import { Transactional, UseReplica } from 'nestjs-pool';
import type { TransferDto } from './orders.dto.js';
import { accounts } from './orders.tables.js';

@Injectable()
export class AccountsService {
  constructor(private readonly db: NodePgDatabase) {}

  /** A connection is borrowed for the one statement: the replica's, if there is one. */
  @UseReplica('db')
  async findAll() {
    return this.db.select().from(accounts).orderBy(accounts.id);
  }

  @Transactional('db')
  async transfer({ from, to, amount }: TransferDto) {
    // Locking in the order of the ids keeps opposite transfers from deadlocking.
    const rows = await this.db
      .select()
      .from(accounts)
      .where(inArray(accounts.id, [from, to]))
      .orderBy(accounts.id)
      .for('update');
    const balances = new Map(rows.map(({ id, balance }) => [id, balance]));
    const missing = [from, to].find((id) => !balances.has(id));
    if (missing) throw new NotFoundException(`There is no account ${missing}`);
    if (balances.get(from)! < amount) throw new ConflictException('The balance is too low');

    await this.add(from, -amount);
    await this.add(to, amount);
  }

  private add(id: number, amount: number) {
    const balance = sql`${accounts.balance} + ${amount}`;
    return this.db.update(accounts).set({ balance }).where(eq(accounts.id, id));
  }
}
