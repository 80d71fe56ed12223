import { eq } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { integer, pgTable, text } from 'drizzle-orm/pg-core';
import { type GenericObjectPool, getPoolToken } from 'nestjs-pool';
import { createPgPool } from 'nestjs-pool/postgres';
import type { Client } from 'pg';
import { Items, serve } from './shop.js';

const items = pgTable('items', { id: integer().primaryKey(), tenant: text() });

function drizzleItems(pool: GenericObjectPool<Client>): Items {
  const db = drizzle(createPgPool(pool));
  return {
    add: async (id, tenant) => db.insert(items).values({ id, tenant }),
    // The savepoint fails unless Drizzle knows the drop-in for a pool, and checks a connection out.
    async find(id) {
      const [item] = await db.transaction((outer) =>
        outer.transaction(async (inner) => inner.select().from(items).where(eq(items.id, id))),
      );
      return item;
    },
  };
}

await serve({
  providers: [{ provide: Items, inject: [getPoolToken('db')], useFactory: drizzleItems }],
});
