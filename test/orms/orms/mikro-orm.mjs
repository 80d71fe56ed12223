import { EntitySchema, LockMode, MikroORM } from '@mikro-orm/core';
import { Migration, Migrator } from '@mikro-orm/migrations';
import { MySqlDriver } from '@mikro-orm/mysql';
import { PostgreSqlDriver } from '@mikro-orm/postgresql';
import { bindDriver } from 'nestjs-pool/mikro-orm';
import { createMysqlPool } from 'nestjs-pool/mysql';
import { createPgPool } from 'nestjs-pool/postgres';
import { databaseOf } from '../support/servers.mjs';
import { IS_OLDER } from '../support/versions.mjs';

const id = () => ({ type: 'integer', primary: true, autoincrement: false });
export const itemSchema = () =>
  new EntitySchema({
    name: 'Item',
    tableName: 'items',
    properties: { id: id(), tenant: { type: 'text', nullable: true } },
  });
const sampleSchema = (properties) =>
  new EntitySchema({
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
      ...properties,
    },
  });

class First extends Migration {
  up() {
    this.addSql('CREATE TABLE migrated (id integer)');
    this.addSql('INSERT INTO migrated VALUES (1)');
  }
}

function operations(orm, entities, em = () => orm.em.fork()) {
  const [Item, Sample] = entities;
  const inOrder = { orderBy: { id: 'asc' } };
  return {
    add(id, tenant) {
      const unit = em();
      unit.create(Item, { id, tenant });
      return unit.flush();
    },
    items: () => em().findAll(Item, inOrder),
    find: (id) => em().findOne(Item, id),
    lock: (id) => em().findOne(Item, id, { lockMode: LockMode.PESSIMISTIC_WRITE }),
    addThen(id, afterTransactionCommit) {
      const unit = orm.em.fork({ freshEventManager: true });
      unit.getEventManager().registerSubscriber({ afterTransactionCommit });
      unit.create(Item, { id });
      return unit.flush();
    },
    execute: (text) => em().execute(text),
    sample: async () => [
      (await em().findAll(Sample)).map((sample) => Object.entries(sample)),
      await em().execute('SELECT * FROM samples'),
    ],
    stream: !IS_OLDER && (() => em().stream(Item, inOrder)),
    migrate: () => orm.migrator.up(),
    transaction: (work, isolationLevel) =>
      em().transactional((tx) => work(operations(orm, entities, () => tx)), { isolationLevel }),
    close: () => orm.close(),
  };
}

function mikroOrm(driver, createPool, properties) {
  async function start(options) {
    const migrations = { migrationsList: [First], snapshot: false, silent: true };
    const entities = [itemSchema(), sampleSchema(properties)];
    return operations(
      await MikroORM.init({ entities, extensions: [Migrator], migrations, ...options }),
      entities,
    );
  }
  return {
    name: 'MikroORM',
    onPool: async (pool) =>
      start({ driver: bindDriver(driver, createPool(pool)), dbName: await databaseOf(pool) }),
    onOwnPool: (clientUrl) => start({ driver, clientUrl }),
  };
}

export const mikroOrmOnPostgres = mikroOrm(PostgreSqlDriver, createPgPool, {
  tags: { type: 'array' },
});
export const mikroOrmOnMysql = mikroOrm(MySqlDriver, createMysqlPool);
