import { Controller, Param, ParseEnumPipe, Post } from '@nestjs/common';
import { Pooled, UsePooled } from 'nestjs-pool';
import type { Client } from 'pg';
import { Tenant } from './tenant.js';

@Controller('tenants/:tenant')
export class TenantsController {
  /** The key is chosen after the pipes have run, so an unknown tenant never reaches the pool. */
  @Post('visits')
  @UsePooled('tenants', { key: ({ args: [tenant] }) => tenant })
  async visit(
    @Param('tenant', new ParseEnumPipe(Tenant)) tenant: Tenant,
    @Pooled('tenants') db: Client,
  ) {
    const { rows } = await db.query<{ visits: number; schema: string }>(
      "SELECT nextval('visits')::integer AS visits, current_schema() AS schema",
    );
    return { tenant, ...rows[0] };
  }
}
