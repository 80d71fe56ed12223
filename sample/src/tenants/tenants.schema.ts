import { Injectable, type OnModuleInit } from '@nestjs/common';
import { type GenericKeyedObjectPool, InjectPool } from 'nestjs-pool';
import type { Client } from 'pg';
import { schemaOf, Tenant } from './tenant.js';

@Injectable()
export class TenantsSchema implements OnModuleInit {
  constructor(@InjectPool('tenants') private readonly pool: GenericKeyedObjectPool<Client>) {}

  async onModuleInit() {
    for (const tenant of Object.values(Tenant)) {
      await this.pool.use(tenant, (db) =>
        db.query(`
          CREATE SCHEMA IF NOT EXISTS "${schemaOf(tenant)}";
          CREATE SEQUENCE IF NOT EXISTS visits;
        `),
      );
    }
  }
}
