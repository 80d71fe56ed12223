import knex from 'knex';
import { createPgPool } from 'nestjs-pool/postgres';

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
    execute: (text) => db.raw(text),
    sample: () => db('samples'),
    stream: () => db('items').orderBy('id').stream(),
    migrate: () => db.migrate.latest({ migrationSource }),
    transaction: (work, isolationLevel) =>
      db.transaction(async (tx) => await work(operations(tx)), { isolationLevel }),
    close: () => db.destroy(),
  };
}

export const knexOnPostgres = {
  name: 'Knex',
  onPool: (pool) =>
    operations(knex({ client: 'pg', connectionPool: createPgPool(pool), log: { warn() {} } })),
  onOwnPool: (connection) => operations(knex({ client: 'pg', connection })),
};
