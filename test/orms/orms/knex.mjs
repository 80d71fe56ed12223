import knex from 'knex';
import { bindKnex } from 'nestjs-pool/knex';
import { createMysqlPool } from 'nestjs-pool/mysql';
import { createPgPool } from 'nestjs-pool/postgres';
import { databaseOf } from '../support/servers.mjs';

const migrationSource = {
  getMigrations: async () => ['first'],
  getMigrationName: (name) => name,
  getMigration: async () => ({
    async up(db) {
      await db.schema.createTable('migrated', (table) => table.integer('id'));
      await db('migrated').insert({ id: 1 });
    },
    down: (db) => db.schema.dropTable('migrated'),
  }),
};

function operations(db) {
  return {
    add: (id, tenant = null) => db('items').insert({ id, tenant }),
    items: () => db('items').orderBy('id'),
    find: (id) => db('items').where({ id }).first(),
    lock: (id) => db('items').where({ id }).forUpdate().first(),
    execute: (text) => db.raw(text),
    sample: () => db('samples'),
    stream: () => db('items').orderBy('id').stream(),
    migrate: () => db.migrate.latest({ migrationSource }),
    transaction: (work, isolationLevel) =>
      db.transaction(async (tx) => await work(operations(tx)), { isolationLevel }),
    close: () => db.destroy(),
  };
}

const knexOn = (client, createPool) => ({
  name: 'Knex',
  async onPool(pool) {
    const connection = { database: await databaseOf(pool) };
    return operations(bindKnex(knex({ client, connection, log: { warn() {} } }), createPool(pool)));
  },
  onOwnPool: (connection) => operations(knex({ client, connection })),
});

export const knexOnPostgres = knexOn('pg', createPgPool);
export const knexOnMysql = knexOn('mysql2', createMysqlPool);
