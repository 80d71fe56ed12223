import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { ThrowawayMysql } from '#throwaway/mysql';
import { ThrowawayPostgres } from '#throwaway/postgres';
import { integer, pgTable, withReplicas } from 'drizzle-orm/pg-core';
import { drizzle } from 'drizzle-orm/node-postgres';
import { PoolHealthIndicator } from 'nestjs-pool';
import * as mysqlEntry from 'nestjs-pool/mysql';
import * as postgresEntry from 'nestjs-pool/postgres';
import { DataTypes, Sequelize } from 'sequelize';
import { bindDataSource } from 'nestjs-pool/typeorm';
import { DataSource } from 'typeorm';
import { ON_MYSQL, ON_POSTGRES } from './orms/index.mjs';
import { Item } from './orms/typeorm.mjs';
import { startApp, until } from './support/app.mjs';
import { mysql, postgres } from './support/servers.mjs';

const behaviour = (title, test) => void it(title, { timeout: 60_000 }, test);
const failure = new Error('The work failed');

const SERVERS = [
  {
    server: postgres,
    orms: ON_POSTGRES,
    type: 'postgres',
    entry: postgresEntry,
    createDriver: postgresEntry.createPgDriver,
    startServers: async () => {
      const primary = await ThrowawayPostgres.start();
      return [primary, await primary.startStandby()];
    },
  },
  {
    server: mysql,
    orms: ON_MYSQL,
    type: 'mysql',
    entry: mysqlEntry,
    createDriver: mysqlEntry.createMysqlDriver,
    startServers: async () => {
      const primary = await ThrowawayMysql.start({ binlog: true });
      return [primary, await primary.startReplica()];
    },
  },
];

for (const { server, orms, type, entry, createDriver, startServers } of SERVERS) {
  void describe(`read replicas on ${server.name}`, () => {
    let servers, admin;
    let nextId = 1;
    before(async () => {
      servers = await startServers();
      admin = await server.connect(servers[0].url);
      for (const statement of server.tables) await admin.query(statement);
    });
    after(async () => {
      await admin?.end();
      await Promise.all(servers?.map((each) => each.stop()) ?? []);
    });

    const isStored = async (id) =>
      (await admin.query(`SELECT 1 FROM items WHERE id = ${id}`)).length > 0;

    /** Starts an app, and pauses replay. Only the primary has the row `fresh`. */
    async function start(test, orm, replicas = ['db-1']) {
      const [db, replica] = servers.map(({ url }) => ({
        factory: server.factory({ [server.urlOption]: url, ...orm.connectsWith }),
      }));
      const readReplicas = { pools: replicas, maxLagMillis: '5m' };
      const app = await startApp(orm, { ...db, readReplicas }, [{ name: 'db-1', ...replica }]);
      test.after(() => Promise.all([app.close(), servers[1].setReplaying(true)]));
      const health = new PoolHealthIndicator(app.pools);
      await until(async () => {
        const status = (await health.check('db')).db.readReplicas?.pools['db-1'];
        if (status) assert.deepEqual([status.state, status.lagMillis], ['ready', 0]);
      });
      await servers[1].setReplaying(false);
      const fresh = nextId++;
      await admin.query(`INSERT INTO items (id) VALUES (${fresh})`);
      return {
        ...app,
        fresh,
        onReplica: (work) => app.pools.onReplica('db', work),
        inRequest: async (work) => (await (await app.request(work)).json()).result,
        ignored: () => app.logs.map(String).filter((text) => text.includes('has no effect')),
      };
    }

    for (const orm of orms) {
      behaviour(
        `${orm.name} sends declared reads to one, until the request writes`,
        async (test) => {
          const { db, pools, fresh, onReplica, inRequest, ignored } = await start(test, orm);
          const sees = async (id) => Boolean(await db.find(id));
          const [written, kept, lost] = [nextId++, nextId++, nextId++];

          assert.equal(await inRequest(() => onReplica(() => sees(fresh))), false);
          assert.equal(Boolean(await onReplica(() => db.find(fresh))), false);
          const afterRead = async () => [await sees(fresh), await onReplica(() => sees(fresh))];
          assert.deepEqual(await inRequest(afterRead), [true, false]);
          const afterWrite = async () => (await db.add(written), onReplica(() => sees(written)));
          assert.equal(await inRequest(afterWrite), true);
          const readOnly = () => pools.transaction('db', () => sees(fresh), { readOnly: true });
          assert.equal(await onReplica(readOnly), false);

          await onReplica(async () => {
            await db.transaction((tx) => tx.add(kept));
            assert.equal(await sees(kept), true);
          });
          const failing = async (tx) => (await tx.add(lost), Promise.reject(failure));
          await assert.rejects(
            onReplica(() => db.transaction(failing)),
            failure,
          );
          assert.deepEqual([await isStored(kept), await isStored(lost)], [true, false]);

          await assert.rejects(
            onReplica(() => db.execute('DELETE FROM items')),
            (error) => /@UseReplica/.test(`${error.message} ${error.cause?.message}`),
          );
          assert.deepEqual(ignored(), []);
          await until(() =>
            assert.deepEqual(
              pools.names().flatMap((n) => pools.get(n).holders()),
              [],
            ),
          );
        },
      );
    }

    const typeOrmOptions = {
      type,
      entities: [Item],
      ...(type === 'mysql' && { connectorPackage: 'mysql2' }),
    };
    const OWN_ROUTING = [
      {
        name: 'TypeORM',
        async onPool(pool) {
          const replication = { master: {}, slaves: [{}, {}] };
          const source = new DataSource({
            ...typeOrmOptions,
            replication,
            driver: createDriver(pool),
          });
          const { manager } = await source.initialize();
          return {
            source,
            sees: (id) => manager.existsBy(Item, { id }),
            add: (id) => manager.insert(Item, { id }),
            async seesOnMaster(id) {
              const runner = source.createQueryRunner('master');
              return runner.manager.existsBy(Item, { id }).finally(() => runner.release());
            },
            close: () => source.destroy(),
          };
        },
      },
      {
        name: 'Sequelize',
        connectsWith: type === 'mysql' ? { flags: ['-FOUND_ROWS'] } : {},
        onPool(pool) {
          const sequelize = new Sequelize({
            dialect: type,
            logging: false,
            replication: { write: {}, read: [{}, {}] },
            hooks: entry.createSequelizeHooks(pool),
          });
          const id = { type: DataTypes.INTEGER, primaryKey: true };
          const item = sequelize.define('item', { id }, { timestamps: false });
          const sees = async (id, options) => Boolean(await item.findByPk(id, options));
          return {
            sees,
            add: (id) => item.create({ id }),
            seesOnMaster: (id) => sees(id, { useMaster: true }),
            seesInReadOnly: (id) =>
              sequelize.transaction({ readOnly: true }, (transaction) => sees(id, { transaction })),
            close: () => sequelize.close(),
          };
        },
      },
    ];

    for (const orm of OWN_ROUTING) {
      behaviour(
        `${orm.name}'s own replication reads from one, and sees its writes`,
        async (test) => {
          const { db, pools, fresh, inRequest, ignored } = await start(test, orm);
          const [written, lost] = [nextId++, nextId++];

          for (let turn = 0; turn < 6; turn++) assert.equal(await db.sees(fresh), false);
          assert.equal(await db.seesOnMaster(fresh), true);
          if (db.seesInReadOnly) assert.equal(await db.seesInReadOnly(fresh), false);
          assert.equal(
            await inRequest(async () => (await db.add(written), db.sees(written))),
            true,
          );
          const call = pools.transaction('db', async () => {
            await db.add(lost);
            assert.equal(await db.sees(lost), true);
            if (db.seesInReadOnly) assert.equal(await db.seesInReadOnly(lost), true);
            throw failure;
          });
          await assert.rejects(call, failure);

          assert.deepEqual([await isStored(written), await isStored(lost)], [true, false]);
          assert.deepEqual(ignored(), []);
        },
      );

      behaviour(`${orm.name}'s own replication warns if the pool has none`, async (test) => {
        const { db, fresh, ignored } = await start(test, orm, []);

        assert.equal(await db.sees(fresh), true);
        assert.equal(ignored().length, 1);
        assert.match(ignored()[0], /replication.*readReplicas/);
      });
    }

    behaviour(
      "TypeORM's save(), remove() and master runner read from the primary",
      async (test) => {
        const onPool = async (pool) => {
          const source = new DataSource({ ...typeOrmOptions, driver: createDriver(pool) });
          await bindDataSource(source).initialize();
          return { source, close: () => source.destroy() };
        };
        const { db, fresh, onReplica } = await start(test, { onPool });
        const items = db.source.getRepository(Item);
        const onMaster = () => {
          const runner = db.source.createQueryRunner('master');
          return runner.manager.existsBy(Item, { id: fresh }).finally(() => runner.release());
        };

        assert.equal(await onReplica(() => items.existsBy({ id: fresh })), false);
        assert.equal(await onReplica(onMaster), true);
        // On the replica's word it would insert the row again, and remove nothing.
        await onReplica(() => items.save({ id: fresh }));
        await onReplica(() => items.remove({ id: fresh }));
        assert.equal(await isStored(fresh), false);
      },
    );

    behaviour('data sources that share a TypeORM driver keep their roles', async (test) => {
      const { pool, fresh } = await start(test, OWN_ROUTING[0]);
      const driver = createDriver(pool);
      const sources = [undefined, { master: {}, slaves: [{}] }, undefined].map(
        (replication) =>
          new DataSource({
            ...typeOrmOptions,
            driver,
            replication,
            database: type === 'mysql' ? 'test' : undefined,
          }),
      );

      for (let round = 0; round < 2; round++) {
        await Promise.all(sources.slice(0, 2).map((source) => source.initialize()));
        await sources[2].initialize();
        const seen = sources.map(({ manager }) => manager.existsBy(Item, { id: fresh }));
        assert.deepEqual(await Promise.all(seen), [true, false, true]);
        for (const { manager } of sources) await manager.insert(Item, { id: nextId++ });
        await Promise.all(sources.map((source) => source.destroy()));
      }
    });

    if (server !== postgres) return;

    behaviour("Drizzle's withReplicas reads from one through { replica: true }", async (test) => {
      const { pool, fresh } = await start(test, orms[0]);
      const on = (options) => drizzle(entry.createPgPool(pool, options));
      const db = withReplicas(on(), [on({ replica: true })]);
      const items = pgTable('items', { id: integer() });
      const sees = async (from) => (await from.select().from(items)).some(({ id }) => id === fresh);

      assert.deepEqual([await sees(db), await sees(db.$primary)], [false, true]);
    });
  });
}
