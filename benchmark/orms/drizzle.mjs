import { eq } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { integer, pgSchema, text } from 'drizzle-orm/pg-core';
import { pgPool, SCHEMA } from './pools.mjs';

const table = (name, columns) => pgSchema(SCHEMA).table(name, { id: integer(), ...columns });
const countries = table('countries', { name: text() });
const customers = table('customers', { name: text(), email: text(), country_id: integer() });
const products = table('products', { name: text(), price: integer() });
const orders = table('orders', {
  quantity: integer(),
  customer_id: integer(),
  product_id: integer(),
});

export default function (name, url) {
  const db = drizzle({ client: pgPool(name, url) });
  return {
    join: (id) =>
      db
        .select()
        .from(orders)
        .innerJoin(customers, eq(customers.id, orders.customer_id))
        .innerJoin(countries, eq(countries.id, customers.country_id))
        .innerJoin(products, eq(products.id, orders.product_id))
        .where(eq(orders.id, id)),
  };
}
