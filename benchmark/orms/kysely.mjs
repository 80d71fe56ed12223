import { Kysely, PostgresDialect } from 'kysely';
import { pgPool, SCHEMA } from './pools.mjs';

const byKey = (db, id) =>
  db.selectFrom(`${SCHEMA}.orders`).selectAll().where('id', '=', id).executeTakeFirstOrThrow();

const join = (db, id) =>
  db
    .selectFrom(`${SCHEMA}.orders as o`)
    .innerJoin(`${SCHEMA}.customers as c`, 'c.id', 'o.customer_id')
    .innerJoin(`${SCHEMA}.countries as n`, 'n.id', 'c.country_id')
    .innerJoin(`${SCHEMA}.products as p`, 'p.id', 'o.product_id')
    .select(['o.id', 'o.quantity', 'c.name as customer', 'n.name as country', 'p.name', 'p.price'])
    .where('o.id', '=', id)
    .executeTakeFirstOrThrow();

export default function (name, url) {
  const db = new Kysely({ dialect: new PostgresDialect({ pool: pgPool(name, url) }) });
  const twice = (read) => (id) =>
    db.transaction().execute(async (tx) => [await read(tx, id), await read(tx, 1 + (id >> 1))]);
  return {
    byKey: (id) => byKey(db, id),
    join: (id) => join(db, id),
    twoByKey: twice(byKey),
    twoJoins: twice(join),
  };
}
