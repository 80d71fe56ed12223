import { Module } from '@nestjs/common';
import { PoolModule } from 'nestjs-pool';
import { postgresFactory } from 'nestjs-pool/postgres';
import { settings } from '../settings.js';
import { schemaOf } from './tenant.js';
import { TenantsController } from './tenants.controller.js';
import { TenantsSchema } from './tenants.schema.js';

@Module({
  imports: [
    PoolModule.forFeature([
      {
        name: 'tenants',
        // A function of the key makes the pool keyed. It could as well name a database for each.
        factory: postgresFactory((tenant) => ({
          connectionString: settings.tenantsDatabaseUrl,
          options: `-c search_path=${schemaOf(tenant)}`,
        })),
        config: { maxTotal: 6, maxTotalPerKey: 3 },
      },
    ]),
  ],
  controllers: [TenantsController],
  providers: [TenantsSchema],
})
export class TenantsModule {}
