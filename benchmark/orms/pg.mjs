import postgres from 'postgres';
import { max, pgPool, SCHEMA } from './pools.mjs';

const BY_KEY = `SELECT * FROM ${SCHEMA}.orders WHERE id = $1`;
const JOIN = `SELECT o.id, o.quantity, c.name AS customer, n.name AS country, p.name AS product, p.price
  FROM ${SCHEMA}.orders o
  JOIN ${SCHEMA}.customers c ON c.id = o.customer_id
  JOIN ${SCHEMA}.countries n ON n.id = c.country_id
  JOIN ${SCHEMA}.products p ON p.id = o.product_id
  WHERE o.id = $1`;

function queryOn(name, url) {
  if (name === 'postgres.js') {
    const sql = postgres(url, { max });
    return (text, values) => sql.unsafe(text, values, { prepare: true });
  }
  const pool = pgPool(name, url);
  return (text, values) => pool.query(text, values);
}

export default function (name, url) {
  const query = queryOn(name, url);
  let count = 0;
  return {
    byKey: (id) => query(BY_KEY, [id]),
    join: (id) => query(JOIN, [id]),
    unique: (id) => query(`${BY_KEY} /* ${count++} */`, [id]),
  };
}
