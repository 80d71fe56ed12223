import { Injectable } from '@nestjs/common';
import { PrismaPg } from '@prisma/adapter-pg';
import { type GenericObjectPool, getPoolToken } from 'nestjs-pool';
import { createPgPool } from 'nestjs-pool/postgres';
import { poolExtension } from 'nestjs-pool/prisma';
import type { Client } from 'pg';
import { PrismaClient } from '../dist/prisma/client.js';
import { Items, serve } from './shop.js';

@Injectable()
class PrismaItems implements Items {
  constructor(private readonly prisma: PrismaClient) {}

  add(id: number, tenant: string) {
    return this.prisma.item.create({ data: { id, tenant } });
  }

  find(id: number) {
    return this.prisma.item.findUnique({ where: { id } });
  }
}

await serve({
  providers: [
    {
      provide: PrismaClient,
      inject: [getPoolToken('db')],
      useFactory: (pool: GenericObjectPool<Client>) =>
        new PrismaClient({ adapter: new PrismaPg(createPgPool(pool)) }).$extends(poolExtension()),
    },
    { provide: Items, useClass: PrismaItems },
  ],
});
