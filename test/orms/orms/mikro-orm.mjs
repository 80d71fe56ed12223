import { Migration, Migrator } from '@mikro-orm/migrations';
import { createPostgreSqlTypeParsers, EntitySchema, MikroORM } from '@mikro-orm/postgresql';
import { PostgresDialect } from 'kysely';
import { createPgPool } from 'nestjs-pool/postgres';
import pg from 'pg';
import Cursor from 'pg-cursor';

const id = () => ({ type: 'integer', primary: true, autoincrement: false });
const Item = new EntitySchema({
  name: 'Item',
  tableName: 'items',
  properties: { id: id(), tenant: { type: 'text', nullable: true } },
});
const Sample = new EntitySchema({
  name: 'Sample',
  tableName: 'samples',
  properties: {
    id: id(),
    moment: { type: 'datetime' },
    clock: { type: 'datetime', columnType: 'timestamp' },
    day: { type: 'date' },
    big: { type: 'bigint' },
    amount: { type: 'decimal' },
    doc: { type: 'json' },
    tags: { type: 'array' },
  },
});

class First extends Migration {
  up() {
    this.addSql('CREATE TABLE migrated (id integer)');
    this.addSql('INSERT INTO migrated VALUES (1)');
  }
}

function operations(orm, em = () => orm.em.fork()) {
  const inOrder = { orderBy: { id: 'asc' } };
  return {
    add(id, tenant) {
      const unit = em();
      unit.create(Item, { id, tenant });
      return unit.flush();
    },
    items: () => em().findAll(Item, inOrder),
    find: (id) => em().findOne(Item, id),
    execute: (text) => em().execute(text),
    sample: async () => [
      (await em().findAll(Sample)).map((sample) => Object.entries(sample)),
      await em().execute('SELECT * FROM samples'),
    ],
    stream: () => em().stream(Item, inOrder),
    migrate: () => orm.migrator.up(),
    transaction: (work, isolationLevel) =>
      em().transactional((tx) => work(operations(orm, () => tx)), { isolationLevel }),
    close: () => orm.close(),
  };
}

async function start(options) {
  const migrations = { migrationsList: [First], snapshot: false, silent: true };
  const entities = [Item, Sample];
  return operations(
    await MikroORM.init({ entities, extensions: [Migrator], migrations, ...options }),
  );
}

const { getTypeParser } = pg.types;
const TEXT_ARRAY = 1009;
const parsers = createPostgreSqlTypeParsers(getTypeParser(TEXT_ARRAY));
const types = { getTypeParser: (oid, format) => parsers[oid] ?? getTypeParser(oid, format) };

export const mikroOrmOnPostgres = {
  name: 'MikroORM',
  onPool: async (pool) =>
    start({
      dbName: await pool.use(
        async (db) => (await db.query('SELECT current_catalog')).rows[0].current_catalog,
      ),
      driverOptions: new PostgresDialect({ pool: createPgPool(pool, { types }), cursor: Cursor }),
    }),
  onOwnPool: (clientUrl) => start({ clientUrl }),
};
