import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { ON_MYSQL, ON_POSTGRES } from './orms/index.mjs';
import { startApp, until } from './support/app.mjs';
import { startPgBouncer } from './support/pgbouncer.mjs';
import { createDatabase, mysql, postgres } from './support/servers.mjs';

const SLEEPING = new Map([
  [
    postgres,
    "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'",
  ],
  [
    mysql,
    "SELECT 1 FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND STATE = 'User sleep'",
  ],
]);

const LOCK = new Map([
  [postgres, 'BEGIN; LOCK TABLE items'],
  [mysql, 'LOCK TABLES items WRITE'],
]);

const SET_UPS = [
  { title: 'PostgreSQL', server: postgres, orms: ON_POSTGRES },
  { title: 'PgBouncer', server: postgres, orms: ON_POSTGRES, startProxy: startPgBouncer },
  { title: 'MySQL', server: mysql, orms: ON_MYSQL },
];

for (const { title, server, orms, startProxy } of SET_UPS) {
  void describe(`cancelling on ${title}`, () => {
    let database, proxy;
    before(async () => {
      database = await createDatabase(server);
      proxy = await startProxy?.(database.url);
    });
    after(async () => {
      await proxy?.stop();
      await database.drop();
    });
    const sleeping = async () => (await database.query(SLEEPING.get(server))).length;

    for (const orm of orms) {
      void describe(orm.name, () => {
        let app;
        before(async () => {
          const url = proxy?.url ?? database.url;
          const factory = server.factory({ [server.urlOption]: url, ...orm.connectsWith });
          app = await startApp(orm, { factory, config: { maxTotal: 1 } });
          await app.db.items();
        });
        after(() => app.close());

        const slow = async (db) => {
          await db.execute(`${server.sleep(60)} /* hidden */`);
          await db.add(2, 'hidden');
        };
        const writeThenSlow = (db) => db.add(1, 'hidden').then(() => slow(db));
        const calls = {
          'a statement': () => slow(app.db),
          'its own transaction': () => app.db.transaction(writeThenSlow),
          'a managed transaction': () => app.pools.transaction('db', () => writeThenSlow(app.db)),
        };

        async function assertUndone(createdCount) {
          await until(async () => assert.equal(await sleeping(), 0));
          assert.equal((await app.db.items()).length, 0);
          assert.equal(app.pool.stats().createdCount, createdCount);
        }

        for (const [name, call] of Object.entries(calls)) {
          void it(`stops ${name} when the client leaves, keeps the connection and logs nothing`, async () => {
            const { createdCount } = app.pool.stats();
            const client = new AbortController();
            const work = () => app.pools.cancellable(call);
            const request = app.request(work, { signal: client.signal });
            await until(async () => assert.equal(await sleeping(), 1));
            assert.doesNotMatch(JSON.stringify(app.pool.holders()), /hidden/);
            client.abort();
            await assert.rejects(request);
            await assertUndone(createdCount);
            assert.deepEqual(app.logs.splice(0), []);
          });
        }

        void it('stops a stream that waits for a lock', async (test) => {
          if (!app.db.stream) return test.skip('This ORM has no stream');
          const { createdCount } = app.pool.stats();
          const locker = await server.connect(database.url);
          await locker.query(LOCK.get(server));
          const read = () => Array.fromAsync(app.db.stream());
          try {
            const reply = await app.request(() =>
              app.pools.cancellable(read, { timeoutMillis: 300 }),
            );
            assert.equal((await reply.json()).code, 'CALL_CANCELLED');
            await until(() => assert.deepEqual(app.pool.holders(), []));
          } finally {
            app.logs.length = 0;
            await locker.end();
          }
          await assertUndone(createdCount);
        });

        void it('answers 503 at the time limit, and logs no value', async () => {
          const { createdCount } = app.pool.stats();
          const limited = { timeoutMillis: 300 };
          const reply = await app.request(() => app.pools.cancellable(() => slow(app.db), limited));
          assert.deepEqual([reply.status, (await reply.json()).code], [503, 'CALL_CANCELLED']);
          await assertUndone(createdCount);
          const log = JSON.stringify(app.logs.splice(0));
          assert.match(log, /timeoutMillis/);
          assert.doesNotMatch(log, /hidden/);
        });
      });
    }
  });
}
