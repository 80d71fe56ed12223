import { Kysely, MysqlDialect, PostgresDialect, sql } from 'kysely';
import mysql from 'mysql2';
import { createMysqlPool } from 'nestjs-pool/mysql';
import { createPgPool } from 'nestjs-pool/postgres';
import pg from 'pg';
import Cursor from 'pg-cursor';
import { IS_OLDER } from '../support/versions.mjs';

const { Migrator } = await import(IS_OLDER ? 'kysely' : 'kysely/migration');

const first = {
  async up(db) {
    await db.schema.createTable('migrated').addColumn('id', 'integer').execute();
    await db.insertInto('migrated').values({ id: 1 }).execute();
  },
};

function operations(db) {
  const items = db.selectFrom('items').selectAll().orderBy('id');
  return {
    add: (id, tenant) => db.insertInto('items').values({ id, tenant }).execute(),
    items: () => items.execute(),
    find: (id) => items.where('id', '=', id).executeTakeFirst(),
    lock: (id) => items.where('id', '=', id).forUpdate().executeTakeFirst(),
    execute: (text) => sql.raw(text).execute(db),
    sample: () => db.selectFrom('samples').selectAll().execute(),
    stream: () => items.stream(2),
    async migrate() {
      const provider = { getMigrations: async () => ({ first }) };
      const { error } = await new Migrator({ db, provider }).migrateToLatest();
      if (error) throw error;
    },
    transaction(work, isolation) {
      const builder = isolation ? db.transaction().setIsolationLevel(isolation) : db.transaction();
      return builder.execute((tx) => work(operations(tx)));
    },
    close: () => db.destroy(),
  };
}

const onPostgres = (pool) =>
  operations(new Kysely({ dialect: new PostgresDialect({ pool, cursor: Cursor }) }));
const onMysql = (pool) => operations(new Kysely({ dialect: new MysqlDialect({ pool }) }));

export const kyselyOnPostgres = {
  name: 'Kysely',
  onPool: (pool) => onPostgres(createPgPool(pool)),
  onOwnPool: (connectionString) => onPostgres(new pg.Pool({ connectionString })),
};

export const kyselyOnMysql = {
  name: 'Kysely',
  onPool: (pool) => onMysql(createMysqlPool(pool)),
  onOwnPool: (url) => onMysql(mysql.createPool(url)),
};
