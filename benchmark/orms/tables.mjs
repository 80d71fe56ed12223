import pg from 'pg';
import { SCHEMA } from './pools.mjs';

const CREATE = `
  CREATE SCHEMA ${SCHEMA};
  SET search_path = ${SCHEMA};
  CREATE TABLE countries (id int PRIMARY KEY, name text NOT NULL);
  CREATE TABLE customers (
    id int PRIMARY KEY, name text NOT NULL, email text NOT NULL UNIQUE,
    country_id int NOT NULL REFERENCES countries);
  CREATE TABLE products (id int PRIMARY KEY, name text NOT NULL, price int NOT NULL);
  CREATE TABLE orders (
    id int PRIMARY KEY, quantity int NOT NULL, status text NOT NULL,
    customer_id int NOT NULL REFERENCES customers, product_id int NOT NULL REFERENCES products);
  CREATE INDEX ON customers (country_id);
  CREATE INDEX ON orders (customer_id);
  CREATE INDEX ON orders (product_id);

  INSERT INTO countries SELECT n, 'Country ' || n FROM generate_series(1, 200) n;
  INSERT INTO customers
    SELECT n, 'Customer ' || n, n || '@example.com', 1 + n % 200 FROM generate_series(1, 2000) n;
  INSERT INTO products SELECT n, 'Product ' || n, n % 97 FROM generate_series(1, 2000) n;
  INSERT INTO orders
    SELECT n, n % 5, 'paid', 1 + n % 2000, 1 + n * 7 % 2000 FROM generate_series(1, 5000) n;
  ANALYZE countries, customers, products, orders`;

const client = new pg.Client(process.env.DATABASE_URL);
await client.connect();
await client.query(`DROP SCHEMA IF EXISTS ${SCHEMA} CASCADE`);
if (process.argv[2] === 'create') await client.query(CREATE);
await client.end();
