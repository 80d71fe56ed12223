import { TypeOrmModule } from '@nestjs/typeorm';
import { getPoolToken } from 'nestjs-pool';
import { createMysqlDriver } from 'nestjs-pool/mysql';
import { createPgDriver } from 'nestjs-pool/postgres';
import { bindDataSource } from 'nestjs-pool/typeorm';
import { DataSource, EntitySchema, Table } from 'typeorm';

const id = { type: 'int', primary: true };
export const Item = new EntitySchema({
  name: 'items',
  columns: { id, tenant: { type: 'text', nullable: true } },
});

const columns = { id, day: { type: 'date' }, big: { type: 'bigint' }, amount: { type: 'decimal' } };
const COLUMNS = {
  postgres: {
    ...columns,
    moment: { type: 'timestamptz' },
    clock: { type: 'timestamp' },
    doc: { type: 'jsonb' },
    tags: { type: 'text', array: true },
    bytes: { type: 'bytea' },
  },
  mysql: {
    ...columns,
    moment: { type: 'timestamp' },
    clock: { type: 'datetime' },
    doc: { type: 'json' },
    bytes: { type: 'blob' },
  },
};

class First1700000000000 {
  async up(runner) {
    await runner.createTable(
      new Table({ name: 'migrated', columns: [{ name: 'id', type: 'int' }] }),
    );
    await runner.query('INSERT INTO migrated VALUES (1)');
  }
}

function operations(manager) {
  const source = manager.dataSource ?? manager.connection;
  return {
    // Unlike insert(), save() opens a transaction of its own.
    add: (id, tenant) => manager.save(Item, { id, tenant }),
    items: () => manager.find(Item, { order: { id: 'ASC' } }),
    find: (id) => manager.findOneBy(Item, { id }),
    lock: (id) => manager.findOne(Item, { where: { id }, lock: { mode: 'pessimistic_write' } }),
    addThen(id, hook) {
      const runners = new WeakSet();
      source.subscribers.push({
        afterInsert: ({ entity, queryRunner }) => entity.id === id && runners.add(queryRunner),
        afterTransactionCommit: ({ queryRunner }) => runners.has(queryRunner) && hook(),
      });
      return manager.save(Item, { id });
    },
    execute: (text) => manager.query(text),
    sample: async () => [
      await manager.find('samples'),
      await manager.query('SELECT * FROM samples'),
    ],
    async *stream() {
      const query = manager.createQueryBuilder(Item, 'item').select('id').orderBy('id');
      yield* await query.stream();
    },
    migrate: () => source.runMigrations(),
    transaction: (work, isolation) =>
      manager.transaction(...(isolation ? [isolation.toUpperCase()] : []), (tx) =>
        work(operations(tx)),
      ),
    close: () => source.destroy(),
  };
}

function typeOrm(type, createDriver, extra) {
  const Sample = new EntitySchema({ name: 'samples', columns: COLUMNS[type] });
  const options = { type, entities: [Item, Sample], migrations: [First1700000000000], ...extra };
  return {
    name: 'TypeORM',
    imports: () => [
      TypeOrmModule.forRootAsync({
        inject: [getPoolToken('db')],
        useFactory: (pool) => ({ ...options, driver: createDriver(pool), retryAttempts: 0 }),
        dataSourceFactory: async (given) => bindDataSource(new DataSource(given)),
      }),
    ],
    onPool: (_pool, app) => operations(app.get(DataSource).manager),
    onOwnPool: async (url) =>
      operations((await new DataSource({ ...options, url }).initialize()).manager),
  };
}

export const typeOrmOnPostgres = typeOrm('postgres', createPgDriver);
export const typeOrmOnMysql = typeOrm('mysql', createMysqlDriver, {
  timezone: '+05:00',
  connectorPackage: 'mysql2',
});
