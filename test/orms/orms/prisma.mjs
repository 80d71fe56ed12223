import { PrismaPg } from '@prisma/adapter-pg';
import { createMariadbPool } from 'nestjs-pool/mysql';
import { createPgPool } from 'nestjs-pool/postgres';
import { poolExtension } from 'nestjs-pool/prisma';
import { PrismaClient } from '#prisma';
import { IS_OLDER } from '../support/versions.mjs';

const ISOLATION = { serializable: 'Serializable' };

function operations(prisma) {
  return {
    prisma,
    add: (id, tenant) => prisma.item.create({ data: { id, tenant } }),
    items: () => prisma.item.findMany({ orderBy: { id: 'asc' } }),
    find: (id) => prisma.item.findUnique({ where: { id } }),
    lock: async (id) =>
      (await prisma.$queryRaw`SELECT * FROM items WHERE id = ${id} FOR UPDATE`)[0],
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
  onOwnPool: (connectionString) =>
    operations(new PrismaClient({ adapter: new PrismaPg({ connectionString }) })),
};

async function onMysql(poolOrUrl) {
  const { PrismaMariaDb } = await import('@prisma/adapter-mariadb');
  const { PrismaClient } = await import('#prisma-mysql');
  return new PrismaClient({ adapter: new PrismaMariaDb(poolOrUrl) });
}

/** Prisma 6's adapter for MySQL takes no pool. */
export const prismaOnMysql = !IS_OLDER && {
  name: 'Prisma',
  onPool: async (pool) =>
    operations((await onMysql(createMariadbPool(pool))).$extends(poolExtension())),
  onOwnPool: async (url) => operations(await onMysql(url)),
};
