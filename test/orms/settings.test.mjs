import assert from 'node:assert/strict';
import { once } from 'node:events';
import net from 'node:net';
import { after, before, describe, it } from 'node:test';
import { rootCertificates } from 'node:tls';
import { ThrowawayMysql } from '#throwaway/mysql';
import { ThrowawayPostgres } from '#throwaway/postgres';
import { boundKnex, CONFIGURED, KNEXES, mikroOrm, sequelize, typeOrm } from './orms/configured.mjs';
import { until } from './support/app.mjs';
import { startPool } from './support/pools.mjs';
import { createDatabase, mysql, postgres } from './support/servers.mjs';
import { IS_OLDER } from './support/versions.mjs';

const behaviour = (title, test) => void it(title, { timeout: 30_000 }, test);
const failure = new Error('The work failed');

// An ORM that connects by itself, with no settings, reaches this listener and no other server.
let strays = 0;
const defaultServer = net.createServer((socket) => (strays++, socket.destroy())).unref();
await once(defaultServer.listen(0, '127.0.0.1'), 'listening');
Object.assign(process.env, { PGHOST: '127.0.0.1', PGPORT: defaultServer.address().port });
after(() => assert.equal(strays, 0));

const SERVERS = [
  {
    server: postgres,
    startSecure: () => ThrowawayPostgres.start({ tls: true }),
    startPlain: () => ThrowawayPostgres.start(),
    cipher: 'SELECT cipher AS "Value" FROM pg_stat_ssl WHERE pid = pg_backend_pid()',
    byName: {},
    anyName: { checkServerIdentity() {} },
    setting: { statement_timeout: 5000 },
    mark: (value) => `SET app.mark = '${value}'`,
    readMark: "SELECT pg_sleep(0.05), current_setting('app.mark', true) AS mark",
  },
  {
    server: mysql,
    startSecure: () => ThrowawayMysql.start(),
    // MariaDB 10 has TLS off unless it is given a certificate.
    startPlain: () => ({ url: process.env.MYSQL_URL, stop() {} }),
    cipher: "SHOW STATUS LIKE 'Ssl_cipher'",
    byName: { verifyIdentity: true },
    anyName: {},
    setting: { charset: 'latin1_swedish_ci' },
    flags: ['-FOUND_ROWS'],
    mark: (value) => `SET @mark = '${value}'`,
    readMark: 'SELECT SLEEP(0.05), @mark AS mark',
  },
];

for (const { server, flags, ...facts } of SERVERS) {
  const start = (test, url, settings, config) =>
    startPool(test, server.factory({ [server.urlOption]: url, flags, ...settings }), config);

  void describe(`TLS on ${server.name}`, () => {
    let secure, plain;
    before(
      async () => ([secure, plain] = await Promise.all([facts.startSecure(), facts.startPlain()])),
    );
    after(() => Promise.all([secure?.stop(), plain?.stop()]));
    const named = () => secure.url.replace('127.0.0.1', 'localhost');

    for (const [name, open] of Object.entries(CONFIGURED)) {
      async function cipherWith(test, url, ofFactory, ofOrm) {
        const { pool, ignored } = await start(test, url, { ssl: ofFactory });
        const { Value } = await (await open(server, pool, { ssl: ofOrm })).query(facts.cipher);
        assert.deepEqual(ignored(), []);
        return Value;
      }

      behaviour(`${name} is refused a connection in plain text`, async (test) => {
        for (const { url } of [secure, plain]) {
          const ssl = { rejectUnauthorized: false };
          await assert.rejects(cipherWith(test, url, undefined, ssl), /ask for TLS.*Factory\(\)/);
        }
      });

      behaviour(`${name} is refused one whose certificate was checked less`, async (test) => {
        const { ca } = secure;
        const cases = [
          [named(), { rejectUnauthorized: false }, { ca }, /a check of the server's TLS cert/],
          [named(), { ca }, { ca: rootCertificates[0] }, /from the authority in ssl.ca/],
          [secure.url, { ca, ...facts.anyName }, { ca, ...facts.byName }, /a check of the name/],
        ];
        for (const [url, ofFactory, ofOrm, message] of cases)
          await assert.rejects(cipherWith(test, url, ofFactory, ofOrm), message);
      });

      behaviour(`${name} has TLS when the factory has as much as it asks`, async (test) => {
        const { ca } = secure;
        for (const ofOrm of [{ ca: Buffer.from(ca) }, { rejectUnauthorized: false }, undefined])
          assert.match(await cipherWith(test, named(), { ca }, ofOrm), /AES|CHACHA/);
      });
    }

    behaviour('is seen in a URL, and in what a hook or a function adds', async (test) => {
      const { pool } = await start(test, secure.url);
      const ssl = { rejectUnauthorized: false };
      const beforeConnect = (config) => (config.dialectOptions = { ssl });
      const inUrl =
        server === postgres
          ? { connectionString: `${secure.url}?sslmode=no-verify` }
          : { uri: `${secure.url}?ssl=${JSON.stringify(ssl)}` };
      const orms = [
        () => typeOrm(server, pool, inUrl),
        () => boundKnex(server, pool, async () => ({ ssl })),
        () => sequelize(server, pool, {}, { hooks: { beforeConnect }, databaseVersion: '15.0.0' }),
      ];
      for (const open of orms)
        await assert.rejects(async () => (await open()).query('SELECT 1'), /ask for TLS/);
    });
  });

  void describe(`an ORM's other settings on ${server.name}`, () => {
    let database;
    before(async () => (database = await createDatabase(server)));
    after(() => database.drop());
    const marks = (orm) =>
      Promise.all([1, 2, 3].map(async () => (await orm.query(facts.readMark)).mark));

    for (const [name, open] of Object.entries(CONFIGURED)) {
      behaviour(`${name}: each is warned of once, unless the factory has it`, async (test) => {
        const lacking = await start(test, database.url);
        await marks(await open(server, lacking.pool, facts.setting));
        assert.deepEqual(lacking.ignored(), Object.keys(facts.setting));
        assert.match(String(lacking.logs[0]), /Give it to \w+Factory\(\)/);

        const having = await start(test, database.url, facts.setting);
        await marks(await open(server, having.pool, facts.setting));
        assert.deepEqual(having.logs, []);
      });
    }

    behaviour("those of the ORM's own pool are warned of, with ours", async (test) => {
      const cases = [
        [typeOrm, { poolSize: 100 }],
        [boundKnex, { pool: { max: 100 } }],
        [sequelize, { pool: { max: 100 } }],
        [mikroOrm, { pool: { max: 100 } }],
      ];
      for (const [open, options] of cases) {
        for (const maxTotal of [5, 100]) {
          const { pool, logs } = await start(test, database.url, {}, { maxTotal });
          await (await open(server, pool, {}, options)).query('SELECT 1');
          assert.deepEqual(
            logs.map(({ message }) => /Set (\w+)/.exec(message)[1]),
            maxTotal === 5 ? ['maxTotal'] : [],
          );
        }
      }
    });

    behaviour('another address is warned of, with no value in the log', async (test) => {
      const { pool, logs, ignored } = await start(test, database.url);
      const url = Object.assign(new URL(database.url), {
        username: 'ann',
        password: 'secret',
      }).href;
      await typeOrm(server, pool, {}, { url });
      assert.deepEqual(ignored(), ['password', 'user']);
      assert.doesNotMatch(logs.join(), /secret|\bann\b/);
    });

    behaviour("TypeORM's replication does not go round the pool", async (test) => {
      const { pool, pools } = await start(test, database.url);
      const replication = { master: { url: database.url }, slaves: [{ url: database.url }] };
      const { source } = await typeOrm(server, pool, {}, { replication });
      const call = pools.transaction('db', async () => {
        await source.query('INSERT INTO items (id) VALUES (1)');
        assert.equal(await source.manager.count('items'), 1);
        throw failure;
      });
      await assert.rejects(call, failure);
      assert.deepEqual(await database.ids(), []);
      await source.destroy();
    });

    behaviour("Sequelize's afterConnect runs for every connection", async (test) => {
      const { pool, pools, ignored } = await start(test, database.url);
      const afterConnect = (connection) =>
        (connection.promise?.() ?? connection).query(facts.mark('s'));
      const orm = sequelize(server, pool, {}, { hooks: { afterConnect, afterDisconnect() {} } });
      // Its first use is on a connection that is lent already, and is rolled back.
      const call = pools.transaction('db', async () => {
        assert.deepEqual(await marks(orm), ['s', 's', 's']);
        throw failure;
      });
      await assert.rejects(call, failure);
      assert.deepEqual(await marks(orm), ['s', 's', 's']);
      assert.deepEqual(ignored(), ['afterDisconnect']);
    });

    behaviour("Sequelize's time zone is set as on its own pool", async (test) => {
      const offset = server === postgres ? "to_char(now(), 'TZH:TZM')" : '@@time_zone';
      for (const timezone of ['+05:30', 'Asia/Kolkata']) {
        const { pool } = await start(test, database.url);
        const { query } = sequelize(server, pool, {}, { timezone });
        assert.deepEqual(await query(`SELECT ${offset} AS zone`), { zone: '+05:30' });
        await assert.rejects(
          sequelize(server, pool).query('SELECT 1'),
          /different values for timezone/,
        );
      }
    });

    for (const [name, open] of Object.entries(KNEXES)) {
      behaviour(`${name}: afterCreate runs once for each connection`, async (test) => {
        const { pool } = await start(test, database.url);
        const afterCreate = test.mock.fn((connection, done) =>
          connection.query(facts.mark('k'), done),
        );
        const orm = open(server, pool, {}, { pool: { afterCreate } });
        assert.deepEqual([...(await marks(orm)), ...(await marks(orm))], Array(6).fill('k'));
        assert.equal(afterCreate.mock.callCount(), pool.stats().createdCount);
      });

      behaviour(
        `${name}: a timeout cancels on the pool's server, with the pool full`,
        async (test) => {
          const { pool, pools } = await start(test, database.url, {}, { maxTotal: 1 });
          // Were it to connect by itself, it would reach our listener.
          const { db, query } = open(server, pool, {
            host: '127.0.0.1',
            port: defaultServer.address().port,
          });
          assert.equal(db.client.constructor.name, 'PooledClient');
          const slow = (on) => on.raw(server.sleep(60)).timeout(100, { cancel: true });
          const ways = [
            () => slow(db),
            () => db.transaction(slow),
            () => pools.transaction('db', () => slow(db)),
          ];
          for (const run of ways) {
            await assert.rejects(async () => await run(), /Defined query timeout of 100ms/);
            assert.deepEqual(await query('SELECT 1 AS one'), { one: 1 });
          }
          assert.equal(pool.stats().createdCount, 1);
        },
      );
    }

    if (!IS_OLDER) {
      behaviour("MikroORM's onCreateConnection is called", async (test) => {
        const { CompiledQuery } = await import('kysely');
        const { pool } = await start(test, database.url);
        const onCreateConnection = (connection) =>
          connection.executeQuery(CompiledQuery.raw(facts.mark('m')));
        assert.deepEqual(await marks(await mikroOrm(server, pool, {}, { onCreateConnection })), [
          'm',
          'm',
          'm',
        ]);
      });
    }

    behaviour("MikroORM's replicas do not go round the pool", async (test) => {
      const { pool, pools, ignored } = await start(test, database.url);
      const { orm, Item } = await mikroOrm(
        server,
        pool,
        {},
        { replicas: [{ clientUrl: database.url }] },
      );
      const call = pools.transaction('db', async () => {
        await orm.em.fork().insert(Item, { id: 1 });
        assert.equal(await orm.em.fork().count(Item), 1);
        throw failure;
      });
      await assert.rejects(call, failure);
      assert.deepEqual(ignored(), ['replicas']);
    });

    if (server === mysql) {
      behaviour("Sequelize's flag is warned of if the factory lacks it", async (test) => {
        const { pool, ignored } = await start(test, database.url, { flags: undefined });
        await sequelize(server, pool).query('SELECT 1');
        assert.deepEqual(ignored(), ['flags']);
      });
      return;
    }

    behaviour("Sequelize's escaping holds on a server with old-style strings", async (test) => {
      const { pool } = await start(test, database.url, {
        options: '-c standard_conforming_strings=off',
      });
      const { query } = sequelize(server, pool);
      const replacements = { path: 'C:\\new' };
      assert.deepEqual(await query('SELECT :path AS path', { replacements }), replacements);
    });

    for (const [name, open] of Object.entries(KNEXES)) {
      behaviour(`${name}: searchPath is applied, and a second one refused`, async (test) => {
        const { pool } = await start(test, database.url);
        const show = (searchPath) =>
          open(server, pool, {}, { searchPath }).query('SHOW search_path');
        assert.deepEqual(await show(['shop', 'public']), { search_path: 'shop, public' });
        await assert.rejects(show('other'), /different values for searchPath/);
      });
    }

    behaviour("TypeORM's logNotifications hears every connection", async (test) => {
      const { pool } = await start(test, database.url);
      const logged = [];
      const logger = { log: (_level, message) => logged.push(message), logQuery() {} };
      const { query } = await typeOrm(server, pool, {}, { logNotifications: true, logger });
      const notice = "DO $$ BEGIN PERFORM pg_sleep(0.05); RAISE NOTICE 'hello'; END $$";
      await Promise.all([query(notice), query(notice)]);
      await query("LISTEN news; NOTIFY news, 'extra'");
      await until(() =>
        assert.deepEqual(logged, ['hello', 'hello', 'Received NOTIFY on channel news: extra.']),
      );
    });
  });
}
