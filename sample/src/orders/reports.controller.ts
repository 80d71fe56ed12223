import { Controller, Get } from '@nestjs/common';
import { sql } from 'drizzle-orm';
import { NodePgDatabase } from 'drizzle-orm/node-postgres';
import { Cancellable } from 'nestjs-pool';

@Controller('reports')
export class ReportsController {
  constructor(private readonly db: NodePgDatabase) {}

  /** Its query would take a minute. Leave before the time limit, and it stops at once. */
  @Get('slow')
  @Cancellable({ timeoutMillis: '10s' })
  async slow() {
    const { rows } = await this.db.execute(sql`SELECT sum(balance) FROM accounts, pg_sleep(60)`);
    return rows;
  }
}
