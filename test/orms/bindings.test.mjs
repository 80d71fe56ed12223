import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import { after, before, beforeEach, describe, it } from 'node:test';
import { LockMode, RequestContext } from '@mikro-orm/core';
import { PostgreSqlDriver } from '@mikro-orm/postgresql';
import { PrismaPg } from '@prisma/adapter-pg';
import knex from 'knex';
import { bindKnex } from 'nestjs-pool/knex';
import { bindDriver } from 'nestjs-pool/mikro-orm';
import { createPgPool } from 'nestjs-pool/postgres';
import { poolExtension } from 'nestjs-pool/prisma';
import { bindDataSource } from 'nestjs-pool/typeorm';
import { DataSource } from 'typeorm';
import { mikroOrm, sequelize, typeOrm } from './orms/configured.mjs';
import { clientOn } from './orms/prisma.mjs';
import { Item } from './orms/typeorm.mjs';
import { until } from './support/app.mjs';
import { startPool } from './support/pools.mjs';
import { createDatabase, mysql, postgres } from './support/servers.mjs';
import { IS_OLDER } from './support/versions.mjs';

const behaviour = (title, test) => void it(title, { timeout: 30_000 }, test);
const failure = new Error('The work failed');
const thenFail = (work) => () => work().then(() => Promise.reject(failure));

for (const server of [postgres, mysql]) {
  void describe(`on ${server.name}`, () => {
    let database;
    before(async () => (database = await createDatabase(server)));
    after(() => database.drop());
    beforeEach(() => database.query('DELETE FROM items'));
    const start = (test, options) => startPool(test, server.factory(database.url, options));

    behaviour(
      'TypeORM locks in every way inside a transaction, and in none outside',
      async (test) => {
        const { pool, pools } = await start(test);
        const { manager } = (await typeOrm(server, pool)).source;
        await manager.insert(Item, { id: 1 });
        const builder = () => manager.createQueryBuilder(Item, 'item').setLock('pessimistic_write');
        const ways = [
          () => manager.find(Item, { lock: { mode: 'pessimistic_write' } }),
          () => builder().clone().getMany(),
          async () => (await builder().setOnLocked('nowait').getManyAndCount())[0],
        ];
        for (const lock of ways) {
          assert.equal((await pools.transaction('db', lock)).length, 1);
          await assert.rejects(lock(), { name: 'PessimisticLockTransactionRequiredError' });
        }
      },
    );

    behaviour(
      "TypeORM's subscribers hear of each write's real outcome, and can query",
      async (test) => {
        const { pool, pools } = await start(test);
        const { source } = await typeOrm(server, pool);
        const heard = [];
        const hear =
          (outcome) =>
          async ({ queryRunner, manager }) =>
            void heard.push([outcome, queryRunner.data.id, await manager.count(Item)]);
        source.subscribers.push({
          afterInsert({ entity, queryRunner }) {
            assert.ok(queryRunner.isTransactionActive);
            queryRunner.data.id = entity.id;
          },
          afterTransactionCommit: hear('commit'),
          afterTransactionRollback: hear('rollback'),
        });
        const writes = [
          (id) => source.manager.save(Item, { id }),
          (id) => source.manager.insert(Item, { id }),
          (id) =>
            source.transaction((outer) => outer.transaction((inner) => inner.save(Item, { id }))),
        ];
        for (const [index, write] of writes.entries()) {
          const id = index + 1;
          await assert.rejects(
            pools.transaction(
              'db',
              thenFail(() => write(id)),
            ),
            failure,
          );
          await until(() => assert.deepEqual(heard, [['rollback', id, index]]));
          await pools.transaction('db', () => write(id));
          await until(() => assert.deepEqual(heard.slice(1), [['commit', id, id]]));
          heard.length = 0;
        }
        await until(() => assert.deepEqual(pool.holders(), []));
      },
    );

    behaviour("an after-commit hook's error is logged, and fails nothing", async (test) => {
      const { pool, pools, logs } = await start(test);
      const { source } = await typeOrm(server, pool);
      source.subscribers.push({ afterTransactionCommit: async () => Promise.reject(failure) });
      await pools.transaction('db', () => source.manager.save(Item, { id: 1 }));
      await until(() =>
        assert.deepEqual(
          logs.map(({ code }) => code),
          ['AFTER_COMMIT_FAILED'],
        ),
      );
    });

    const WITH_ISOLATION = {
      async TypeORM(pool, isolationLevel) {
        const { source } = await typeOrm(server, pool, {}, { isolationLevel });
        return (id, level) =>
          level
            ? source.transaction(level, (tx) => tx.save(Item, { id }))
            : source.manager.save(Item, { id });
      },
      async Sequelize(pool, isolationLevel) {
        const { db, query } = sequelize(server, pool, {}, { isolationLevel });
        await db.authenticate();
        return (id, level) =>
          db.transaction(level && { isolationLevel: level }, (transaction) =>
            query(`INSERT INTO items (id) VALUES (${id})`, { transaction, plain: false }),
          );
      },
    };
    for (const [name, open] of Object.entries(WITH_ISOLATION)) {
      behaviour(
        `${name}'s isolationLevel is the default of the pool's transactions`,
        async (test) => {
          const { pool, pools } = await start(test);
          const add = await open(pool, 'SERIALIZABLE');
          const isolation = 'read committed';
          // It could not join at that level if the transaction had another.
          await pools.transaction('db', () => add(1).then(() => add(2, 'SERIALIZABLE')));
          await pools.transaction('db', () => add(3), { isolation });
          await assert.rejects(
            pools.transaction('db', () => add(4, 'SERIALIZABLE'), { isolation }),
          );
          assert.deepEqual(await database.ids(), [1, 2, 3]);
        },
      );
    }

    behaviour(
      'MikroORM locks in every way inside a transaction, and in none outside',
      async (test) => {
        const { pool, pools } = await start(test);
        const { orm, Item } = await mikroOrm(server, pool);
        const { em } = orm;
        await em.fork().insert(Item, { id: 1 });
        const lockMode = LockMode.PESSIMISTIC_WRITE;
        const ways = [
          () => em.find(Item, {}, { lockMode }),
          async () => em.lock(await em.findOne(Item, 1), lockMode),
          async () => (await em.findOne(Item, 1), em.findOne(Item, 1, { lockMode })),
          async () =>
            em.createQueryBuilder(Item).select('*').clone().setLockMode(lockMode).execute(),
        ];
        for (const lock of ways) {
          await pools.transaction('db', async () => {
            await RequestContext.create(em, lock);
            await assert.rejects(database.query('SELECT * FROM items FOR UPDATE NOWAIT'), /lock/i);
          });
          await assert.rejects(RequestContext.create(em, lock), /open transaction is required/);
        }
      },
    );

    behaviour("MikroORM's subscribers hear of a rollback after their flush", async (test) => {
      const { pool, pools } = await start(test);
      const heard = [];
      const subscriber = {
        afterTransactionCommit: () => void heard.push('commit'),
        afterTransactionRollback: () => void heard.push('rollback'),
      };
      const { orm, Item } = await mikroOrm(server, pool, {}, { subscribers: [subscriber] });
      const em = orm.em.fork();
      em.create(Item, { id: 1 });
      await assert.rejects(
        pools.transaction(
          'db',
          thenFail(() => em.flush()),
        ),
        failure,
      );
      await until(() => assert.deepEqual(heard, ['rollback']));
    });

    behaviour("MikroORM's REQUIRES_NEW is refused where it would join", async (test) => {
      const { pool, pools } = await start(test);
      const { orm } = await mikroOrm(server, pool);
      const apart = () => orm.em.fork().transactional(() => 1, { propagation: 'requires_new' });
      assert.equal(await apart(), 1);
      await assert.rejects(pools.transaction('db', apart), /propagation: 'requiresNew'/);
    });

    if (server !== postgres) return;

    behaviour("TypeORM's result cache keeps tenants apart", async (test) => {
      const tenant = new AsyncLocalStorage();
      const { pool } = await start(test, { session: () => ({ 'app.tenant': tenant.getStore() }) });
      const { source } = await typeOrm(server, pool, {}, { cache: true });
      await source.queryResultCache.synchronize();
      await database.query("INSERT INTO items VALUES (1, 'a'), (2, 'b')");
      const read = (name, ...cache) =>
        tenant.run(name, async () => {
          const own = source
            .createQueryBuilder(Item, 'item')
            .where("tenant = current_setting('app.tenant')");
          return (await own.cache(...cache).getMany()).map(({ id }) => id);
        });
      const readAll = async () => [
        ...(await read('a', 60_000)),
        ...(await read('b', 60_000)),
        ...(await read('a', 'items', 60_000)),
        ...(await read('b', 'items', 60_000)),
      ];
      assert.deepEqual(await readAll(), [1, 2, 1, 2]);
      await database.query('UPDATE items SET id = id + 10');
      await tenant.run('a', () => source.queryResultCache.remove(['items']));
      assert.deepEqual(await readAll(), [1, 2, 11, 2]);
    });

    behaviour('a binding refuses what would go round the pool', async (test) => {
      const { pool } = await start(test);
      const calls = [
        [() => bindDataSource(new DataSource({ type: 'postgres' })), /createPgDriver/],
        [() => bindKnex(knex({ client: 'pg' }), pool), /createPgPool/],
        [() => bindKnex({}, createPgPool(pool)), /what knex\(\) returns/],
        [() => bindKnex(knex({ client: 'mysql2' }), createPgPool(pool)), /is a postgres pool/],
        [() => bindDriver(PostgreSqlDriver, pool), /createPgPool/],
        [() => bindDriver(undefined, createPgPool(pool)), /PostgreSqlDriver/],
      ];
      for (const [call, message] of calls)
        assert.throws(call, { code: 'POOL_CONFIG_INVALID', message });
      if (IS_OLDER) return;
      const { PostgresDialect } = await import('kysely');
      const driverOptions = new PostgresDialect({ pool: createPgPool(pool) });
      await assert.rejects(mikroOrm(server, pool, {}, { driverOptions }), /would go round/);
    });

    behaviour("poolExtension() warns of Prisma's Rust engine alone", async (test) => {
      const { pool } = await start(test);
      const warnings = test.mock.method(process, 'emitWarning', () => {}).mock;
      clientOn(pool).$extends(poolExtension());
      assert.equal(warnings.callCount(), 0);
      if (!IS_OLDER) return;
      const { PrismaClient } = await import('#prisma-rust');
      const client = new PrismaClient({ adapter: new PrismaPg(createPgPool(pool)) });
      // The engine's file is not installed.
      client._engine.libraryInstantiationPromise?.catch(() => {});
      client.$extends(poolExtension());
      assert.match(warnings.calls[0].arguments[0], /engineType = "client"/);
    });

    if (IS_OLDER) {
      behaviour(
        "Prisma's adapter has another copy of pg here, which the table covers",
        async (test) => {
          assert.equal(new PrismaPg(createPgPool((await start(test)).pool)).externalPool, null);
        },
      );
    }
  });
}
