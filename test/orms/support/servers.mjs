import { randomBytes } from 'node:crypto';
import mysql2 from 'mysql2/promise';
import { mysqlFactory } from 'nestjs-pool/mysql';
import { postgresFactory } from 'nestjs-pool/postgres';
import pg from 'pg';

export const uniqueName = () => `orms_${randomBytes(5).toString('hex')}`;

export const databaseOf = (pool) => pool.use((db) => db.database ?? db.config.database);

export const postgres = {
  name: 'PostgreSQL',
  variable: 'DATABASE_URL',
  factory: (source, options) =>
    postgresFactory(source, { poolPreparedStatements: true, ...options }),
  urlOption: 'connectionString',
  drop: (name) => `DROP DATABASE ${name} WITH (FORCE)`,
  sleep: (seconds) => `SELECT pg_sleep(${seconds})::text`,
  lockWaits: `SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`,
  async connect(url) {
    const client = new pg.Client(url);
    await client.connect();
    return {
      query: async (...args) => (await client.query(...args)).rows,
      end: () => client.end(),
    };
  },
  tables: [
    'CREATE TABLE items (id integer PRIMARY KEY, tenant text)',
    `CREATE TABLE samples (
      id integer PRIMARY KEY, moment timestamptz, clock timestamp, day date, big bigint,
      amount numeric(30, 10), doc jsonb, tags text[], days date[], bytes bytea, span int4range)`,
    `INSERT INTO samples VALUES (
      1, '2024-02-29 23:30:00.123+02', '2024-02-29 23:30:00.123', '2024-02-29', 9007199254740993,
      12345678901234567890.0123456789, '{"a": [1, null]}', '{a,"b,c"}', '{2024-02-29}', '\\x00ff', '[1,5)')`,
  ],
};

export const mysql = {
  name: 'MySQL',
  variable: 'MYSQL_URL',
  factory: mysqlFactory,
  urlOption: 'uri',
  drop: (name) => `DROP DATABASE ${name}`,
  sleep: (seconds) => `SELECT SLEEP(${seconds})`,
  lockWaits: `SELECT 1 FROM information_schema.processlist WHERE db = database() AND id <> connection_id() AND info LIKE '%for update%' AND time_ms > 50`,
  async connect(url) {
    const client = await mysql2.createConnection(url);
    return { query: async (...args) => (await client.query(...args))[0], end: () => client.end() };
  },
  tables: [
    'CREATE TABLE items (id integer PRIMARY KEY, tenant text)',
    `CREATE TABLE samples (
      id integer PRIMARY KEY, moment timestamp(3), clock datetime(3), day date, big bigint,
      amount decimal(30, 10), doc json, bytes blob)`,
    `INSERT INTO samples VALUES (
      1, '2024-02-29 23:30:00.123', '2024-02-29 23:30:00.123', '2024-02-29', 9007199254740993,
      12345678901234567890.0123456789, '{"a": [1, null]}', x'00ff')`,
  ],
};

/** Makes a database of its own for one suite, with the server's tables. */
export async function createDatabase(server) {
  const serverUrl = process.env[server.variable];
  if (!serverUrl) throw new Error(`Set ${server.variable} to a ${server.name} on this machine.`);
  const name = uniqueName();
  const owner = await server.connect(serverUrl);
  await owner.query(`CREATE DATABASE ${name}`);
  const url = Object.assign(new URL(serverUrl), { pathname: name }).href;
  const admin = await server.connect(url);
  for (const statement of server.tables) await admin.query(statement);

  return {
    url,
    query: admin.query,
    /** What is committed, as another connection sees it. */
    ids: async () => (await admin.query('SELECT id FROM items ORDER BY id')).map(({ id }) => id),
    async drop(...afterwards) {
      await admin.end();
      for (const statement of [server.drop(name), ...afterwards]) await owner.query(statement);
      await owner.end();
    },
  };
}
