import { PrismaPg } from '@prisma/adapter-pg';
import { PrismaClient } from './dist/prisma/index.js';
import { pgPool, SCHEMA } from './pools.mjs';

export default function (name, url) {
  const prisma = new PrismaClient({ adapter: new PrismaPg(pgPool(name, url), { schema: SCHEMA }) });
  const include = { customer: { include: { country: true } }, product: true };
  // findUnique would merge the callers' statements into one.
  return { join: (id) => prisma.orders.findFirst({ where: { id }, include }) };
}
