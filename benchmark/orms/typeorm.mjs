import { createPgDriver } from 'nestjs-pool/postgres';
import { DataSource, EntitySchema } from 'typeorm';
import { max, ourPool, SCHEMA } from './pools.mjs';

const [int, text] = [{ type: 'int' }, { type: 'text' }];
const entity = (name, columns, relations) =>
  new EntitySchema({ name, columns: { id: { ...int, primary: true }, ...columns }, relations });
const belongsTo = (target, name) => ({ type: 'many-to-one', target, joinColumn: { name } });

const entities = [
  entity('countries', { name: text }),
  entity(
    'customers',
    { name: text, email: text },
    { country: belongsTo('countries', 'country_id') },
  ),
  entity('products', { name: text, price: int }),
  entity(
    'orders',
    { quantity: int, status: text },
    {
      customer: belongsTo('customers', 'customer_id'),
      product: belongsTo('products', 'product_id'),
    },
  ),
];

export default async function (name, url) {
  const connection =
    name === 'pg.Pool' ? { url, poolSize: max } : { driver: createPgDriver(ourPool(name, url)) };
  const source = new DataSource({ type: 'postgres', schema: SCHEMA, entities, ...connection });
  const orders = (await source.initialize()).getRepository('orders');
  const relations = { customer: { country: true }, product: true };
  return { join: (id) => orders.find({ where: { id }, relations }) };
}
