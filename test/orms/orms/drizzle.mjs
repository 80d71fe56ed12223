import { eq, sql } from 'drizzle-orm';
import * as my from 'drizzle-orm/mysql-core';
import { drizzle as drizzleMysql } from 'drizzle-orm/mysql2';
import { migrate as migrateMysql } from 'drizzle-orm/mysql2/migrator';
import { drizzle as drizzlePg } from 'drizzle-orm/node-postgres';
import { migrate as migratePg } from 'drizzle-orm/node-postgres/migrator';
import * as pg from 'drizzle-orm/pg-core';
import { createMysqlPool } from 'nestjs-pool/mysql';
import { createPgPool } from 'nestjs-pool/postgres';

const migrationsFolder = `${import.meta.dirname}/../migrations/drizzle`;

const postgres = {
  migrate: migratePg,
  items: pg.pgTable('items', { id: pg.integer().primaryKey(), tenant: pg.text() }),
  samples: pg.pgTable('samples', {
    moment: pg.timestamp({ withTimezone: true }),
    clock: pg.timestamp(),
    day: pg.date(),
    big: pg.bigint({ mode: 'bigint' }),
    amount: pg.numeric(),
    doc: pg.jsonb(),
    tags: pg.text().array(),
    days: pg.date().array(),
  }),
};

const mysql = {
  migrate: migrateMysql,
  items: my.mysqlTable('items', { id: my.int().primaryKey(), tenant: my.text() }),
  samples: my.mysqlTable('samples', {
    moment: my.timestamp(),
    clock: my.datetime(),
    day: my.date(),
    big: my.bigint({ mode: 'bigint' }),
    amount: my.decimal(),
    doc: my.json(),
  }),
};

function operations(db, dialect) {
  const { items, samples, migrate } = dialect;
  return {
    add: (id, tenant) => db.insert(items).values({ id, tenant }),
    items: () => db.select().from(items).orderBy(items.id),
    find: async (id) => (await db.select().from(items).where(eq(items.id, id)))[0],
    lock: async (id) => (await db.select().from(items).where(eq(items.id, id)).for('update'))[0],
    execute: (text) => db.execute(sql.raw(text)),
    sample: () => db.select().from(samples),
    stream: dialect === mysql && (() => db.select().from(items).orderBy(items.id).iterator()),
    migrate: () => migrate(db, { migrationsFolder }),
    transaction: (work, isolationLevel) =>
      db.transaction((tx) => work(operations(tx, dialect)), isolationLevel && { isolationLevel }),
    close: () => (db.$client.promise?.() ?? db.$client).end(),
  };
}

export const drizzleOnPostgres = {
  name: 'Drizzle',
  onPool: (pool) => operations(drizzlePg(createPgPool(pool)), postgres),
  onOwnPool: (url) => operations(drizzlePg(url), postgres),
};

export const drizzleOnMysql = {
  name: 'Drizzle',
  onPool: (pool) => operations(drizzleMysql(createMysqlPool(pool)), mysql),
  onOwnPool: (url) => operations(drizzleMysql(url), mysql),
};
