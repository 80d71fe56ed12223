import { PrismaPg } from '@prisma/adapter-pg';
import { createPgPool } from 'nestjs-pool/postgres';
import { poolExtension } from 'nestjs-pool/prisma';
import { PrismaClient } from '../dist/built/dist/prisma/client.js';

const ISOLATION = { serializable: 'Serializable' };

function operations(prisma) {
  return {
    prisma,
    add: (id, tenant) => prisma.item.create({ data: { id, tenant } }),
    items: () => prisma.item.findMany({ orderBy: { id: 'asc' } }),
    find: (id) => prisma.item.findUnique({ where: { id } }),
    execute: (text) => prisma.$queryRawUnsafe(text),
    sample: () => prisma.sample.findMany(),
    // Prisma Migrate is a program of its own, with its own connection, so there is no `migrate`.
    transaction: (work, isolation) =>
      prisma.$transaction(async (tx) => await work(operations(tx)), {
        isolationLevel: ISOLATION[isolation],
        maxWait: 30_000,
        timeout: 30_000,
      }),
    close: () => prisma.$disconnect(),
  };
}

export const clientOn = (pool) => new PrismaClient({ adapter: new PrismaPg(createPgPool(pool)) });

export const prismaOnPostgres = {
  name: 'Prisma',
  onPool: (pool) => operations(clientOn(pool).$extends(poolExtension())),
  onOwnPool: (url) => operations(new PrismaClient({ adapter: new PrismaPg(url) })),
};
