import assert from 'node:assert/strict';
import { after, afterEach, before, beforeEach, describe, it } from 'node:test';
import { drizzleOnMysql } from './orms/drizzle.mjs';
import { ON_MYSQL, ON_POSTGRES } from './orms/index.mjs';
import { startApp, until } from './support/app.mjs';
import { createDatabase, mysql, postgres } from './support/servers.mjs';
import { IS_OLDER } from './support/versions.mjs';

// Away from UTC, a date that is parsed in the wrong way has a different value.
process.env.TZ = 'America/Los_Angeles';

// The runner only mentions an exception that it cannot trace to a running test.
const uncaught = [];
process.on('uncaughtExceptionMonitor', (error) => uncaught.push(error));

const failure = new Error('The work failed');
const range = (length) => Array.from({ length }, (_, index) => index + 1);
const idsOf = (items) => items.map(({ id }) => id);

for (const orm of ON_POSTGRES) describeOrm(orm, postgres);
for (const orm of ON_MYSQL) describeOrm(orm, mysql);

function describeOrm(orm, server) {
  void describe(`${orm.name} on ${server.name}`, () => {
    let database;
    let app;
    const start = async (config, abandoned) => {
      const factory = server.factory({ [server.urlOption]: database.url, ...orm.connectsWith });
      app = await startApp(orm, { factory, config: { maxTotal: 3, ...config }, abandoned });
      return app;
    };
    const behaviour = (title, test) => void it(title, { timeout: 30_000 }, test);

    before(async () => (database = await createDatabase(server)));
    after(() => database.drop());
    beforeEach(() => ((app = undefined), database.query('DELETE FROM items')));
    afterEach(async () => {
      if (!app) return;
      try {
        await until(() => assert.deepEqual(app.pool.holders(), []));
      } finally {
        await app.close();
      }
      assert.deepEqual(uncaught.splice(0), []);
      assert.deepEqual(
        app.logs.map(String).filter((entry) => entry.includes('has no effect')),
        [],
      );
    });

    behaviour('reads the same values as on its own pool, in a transaction too', async () => {
      const own = await orm.onOwnPool(database.url);
      const expected = await own.sample();
      await own.close();
      assert.ok(expected.length > 0);

      const { db, pools } = await start();
      assert.deepEqual(await db.sample(), expected);
      assert.deepEqual(await pools.transaction('db', () => db.sample()), expected);
    });

    behaviour('leaves its way of reading values off the connection', async () => {
      const { db, pool } = await start({ maxTotal: 1 });
      await db.sample();
      const result = await pool.use((client) => client.query('SELECT * FROM samples'));
      assert.deepEqual(result.rows ?? result[0], await database.query('SELECT * FROM samples'));
    });

    if (orm.name !== 'Prisma') {
      behaviour('runs its migrations once', async () => {
        const { db } = await start();
        await db.migrate();
        await db.migrate();
        assert.deepEqual(idsOf(await database.query('SELECT id FROM migrated')), [1]);
      });
    }

    behaviour('stays within the cap, with 30 callers', async () => {
      const { db, pool } = await start();
      await Promise.all(range(30).map((id) => db.add(id)));
      assert.deepEqual(await database.ids(), range(30));
      assert.ok(pool.stats().createdCount <= 3);
      assert.ok(pool.stats().borrowedCount >= 30);
    });

    behaviour('keeps its own transactions apart from each other and from lone writes', async () => {
      const { db } = await start();
      const inTransaction = (id) =>
        db.transaction(async (tx) => {
          await tx.add(id);
          if (id % 3 === 0) throw failure;
        });
      const results = await Promise.allSettled(
        range(12).map((id) => (id % 3 === 1 ? db.add(id) : inTransaction(id))),
      );
      const kept = range(12).filter((id) => id % 3 !== 0);
      assert.deepEqual(
        range(12).filter((id) => results[id - 1].status === 'fulfilled'),
        kept,
      );
      assert.deepEqual(await database.ids(), kept);
    });

    behaviour('shares a transaction with a raw handle, on a pool of one', async () => {
      const { db, pools } = await start({ maxTotal: 1 });
      await pools.transaction('db', async (raw) => {
        await raw.query('INSERT INTO items (id) VALUES (1)');
        await Promise.all([db.add(2), db.add(3), db.transaction((tx) => tx.add(4))]);
        assert.deepEqual(idsOf(await db.items()), range(4));
        assert.deepEqual(await database.ids(), []);
      });
      assert.deepEqual(await database.ids(), range(4));
    });

    behaviour('is rolled back with the shared transaction, its own commits too', async () => {
      const { db, pools } = await start();
      const call = pools.transaction('db', async () => {
        await Promise.all([db.add(1), db.transaction((tx) => tx.add(2))]);
        throw failure;
      });
      await assert.rejects(call, failure);
      assert.deepEqual(await database.ids(), []);
    });

    behaviour(
      'fails the shared transaction by a rollback of its own that is swallowed',
      async () => {
        const { db, pools } = await start();
        const call = pools.transaction('db', async () => {
          await db.add(1);
          await assert.rejects(
            db.transaction(() => Promise.reject(failure)),
            failure,
          );
        });
        await assert.rejects(call, { code: 'TRANSACTION_ABORTED' });
        assert.deepEqual(await database.ids(), []);
      },
    );

    behaviour('undoes only a nested call, and keeps a requiresNew one', async () => {
      const { db, pools } = await start();
      const addAndFail = (id) => async () => {
        await db.add(id);
        throw failure;
      };
      await pools.transaction('db', async () => {
        await db.add(1);
        await assert.rejects(
          pools.transaction('db', addAndFail(2), { propagation: 'nested' }),
          failure,
        );
      });
      const call = pools.transaction('db', async () => {
        await pools.transaction('db', () => db.add(3), { propagation: 'requiresNew' });
        await addAndFail(4)();
      });
      await assert.rejects(call, failure);
      assert.deepEqual(await database.ids(), [1, 3]);
    });

    behaviour('joins at the same isolation level, and is refused at another', async () => {
      const { db, pools } = await start();
      const serializable = (id) => () => db.transaction((tx) => tx.add(id), 'serializable');
      await serializable(1)();
      await pools.transaction('db', serializable(2), { isolation: 'serializable' });
      await assert.rejects(
        pools.transaction('db', serializable(3), { isolation: 'read committed' }),
      );
      assert.deepEqual(await database.ids(), [1, 2]);
    });

    behaviour('gives each of the transactions that wake in one tick its own rows', async () => {
      const { db, pools } = await start();
      const everyoneWrote = Promise.withResolvers();
      let written = 0;
      const found = await Promise.all(
        range(3).map((id) =>
          pools.transaction('db', async () => {
            await db.add(id);
            if (++written === 3) everyoneWrote.resolve();
            await everyoneWrote.promise;
            return (await db.find(id))?.id;
          }),
        ),
      );
      assert.deepEqual(found, range(3));
    });

    behaviour('is run again after a deadlock, however it wraps the error', async () => {
      const { db, pools } = await start();
      await database.query("INSERT INTO items VALUES (1, ''), (2, '')");
      const bothLocked = Promise.withResolvers();
      let attempts = 0;
      const mark = (id) =>
        db.execute(`UPDATE items SET tenant = concat(tenant, 'x') WHERE id = ${id}`);
      const markBoth = (first, second) => async () => {
        if (server === postgres) await db.execute("SET LOCAL deadlock_timeout = '50ms'");
        await mark(first);
        if (++attempts === 2) bothLocked.resolve();
        await bothLocked.promise;
        await mark(second);
      };
      await Promise.all([
        pools.transaction('db', markBoth(1, 2), { retries: 3 }),
        pools.transaction('db', markBoth(2, 1), { retries: 3 }),
      ]);
      assert.ok(attempts > 2);
      assert.deepEqual(
        (await db.items()).map(({ tenant }) => tenant),
        ['xx', 'xx'],
      );
    });

    /** Adds a letter to what a locking read found, so that a lost update shows. */
    const append = async (db, afterLocking) => {
      const { tenant } = await db.lock(1);
      await afterLocking?.();
      await db.execute(`UPDATE items SET tenant = '${tenant}x' WHERE id = 1`);
    };

    behaviour(
      'locks a row in the shared transaction, so that two requests take turns',
      async () => {
        const { db, pools } = await start();
        await database.query("INSERT INTO items VALUES (1, '')");
        const locked = Promise.withResolvers();
        const first = pools.transaction('db', () =>
          append(db, () => {
            locked.resolve();
            return until(async () =>
              assert.equal((await database.query(server.lockWaits)).length, 1),
            );
          }),
        );
        await Promise.race([locked.promise, first]);
        await Promise.all([first, pools.transaction('db', () => append(db))]);
        assert.equal((await db.find(1)).tenant, 'xx');
      },
    );

    behaviour('loses no update between its own transactions that join in parallel', async () => {
      const { db, pools } = await start();
      await database.query("INSERT INTO items VALUES (1, '')");
      await pools.transaction('db', () =>
        Promise.all(range(3).map(() => db.transaction((tx) => append(tx)))),
      );
      assert.equal((await db.find(1)).tenant, 'xxx');
    });

    if (server === postgres) {
      behaviour('ends the local settings of its own transaction that joins', async () => {
        const { db, pools } = await start();
        await database.query("INSERT INTO items VALUES (1, ''), (2, ''), (3, '')");
        const mark = (on, id) =>
          on.execute(
            `UPDATE items SET tenant = coalesce(current_setting('app.tenant', true), '') WHERE id = ${id}`,
          );
        const markAs = (tenant, id) =>
          db.transaction(async (tx) => {
            await tx.execute(`SELECT set_config('app.tenant', '${tenant}', true)`);
            await mark(tx, id);
          });
        await pools.transaction('db', async () => {
          await Promise.all([markAs('a', 1), markAs('b', 2)]);
          await mark(db, 3);
        });
        assert.deepEqual(
          (await db.items()).map(({ tenant }) => tenant),
          ['a', 'b', ''],
        );
      });
    }

    behaviour(
      'calls its after-commit hook after the real commit, never a rollback',
      async (test) => {
        const { db, pools } = await start();
        if (!db.addThen) return test.skip('It has no such hook.');
        const called = [];
        const add = (id) =>
          db.addThen(id, async () => void called.push([id, await database.ids()]));
        const addAndFail = (id) => () => add(id).then(() => Promise.reject(failure));

        await add(1);
        await assert.rejects(pools.transaction('db', addAndFail(2)), failure);
        await pools.transaction('db', async () => {
          await assert.rejects(
            pools.transaction('db', addAndFail(3), { propagation: 'nested' }),
            failure,
          );
          await add(4);
          await database.ids();
          assert.deepEqual(called, [[1, [1]]]);
        });
        await until(() =>
          assert.deepEqual(called, [
            [1, [1]],
            [4, [1, 4]],
          ]),
        );
      },
    );

    behaviour('works under a lease that fills the pool', async () => {
      const { db, pools } = await start({ maxTotal: 1 });
      await pools.run('db', () => Promise.all([db.add(1), db.transaction((tx) => tx.add(2))]));
      assert.deepEqual(await database.ids(), [1, 2]);
    });

    behaviour(
      'streams rows, and frees the connection when the reader stops early',
      async (test) => {
        const { db, pools } = await start({ maxTotal: 1 });
        if (!db.stream) return test.skip('It has no streams.');
        await database.query(`INSERT INTO items (id) VALUES (${range(300).join('), (')})`);
        assert.deepEqual(idsOf(await Array.fromAsync(db.stream())), range(300));
        const inTransaction = await pools.transaction('db', () => Array.fromAsync(db.stream()));
        assert.deepEqual(idsOf(inTransaction), range(300));
        for await (const { id } of db.stream()) if (id === 2) break;
        assert.equal((await db.find(1)).id, 1);
      },
    );

    behaviour('answers 503 on a route with no decorator when the pool is dry', async () => {
      const { db, pool, request, logs } = await start({ maxTotal: 1 });
      await db.items();
      const lease = await pool.borrow({ holder: 'a slow report' });
      pool.reconfigure({ maxWaitMillis: 30 });
      const calls = [() => db.items(), () => db.add(1), () => db.transaction((tx) => tx.add(1))];
      for (const call of calls) {
        const response = await request(call);
        assert.deepEqual(
          [response.status, response.headers.get('retry-after'), await response.json()],
          [503, '1', { statusCode: 503, message: 'POOL_TIMEOUT', code: 'POOL_TIMEOUT' }],
        );
      }
      await lease.release();
      assert.equal(logs.length, calls.length);
      for (const entry of logs) {
        assert.deepEqual([entry.pool, entry.code], ['db', 'POOL_TIMEOUT']);
        // The promise API of mysql2 3.9, which Drizzle uses, keeps only an error's code and message.
        if (!(IS_OLDER && orm === drizzleOnMysql)) assert.match(entry.holder, /GET \/work/);
        assert.match(entry.message, /a slow report/);
      }
    });

    behaviour('answers 500 for an error of the statement itself', async () => {
      const { db, request } = await start();
      assert.equal((await request(() => db.execute('SELECT * FROM missing'))).status, 500);
    });

    behaviour('has a transaction that hangs reported, reclaimed and rolled back', async () => {
      const abandoned = {
        removeAbandonedOnMaintenance: true,
        removeAbandonedTimeout: '1s',
        logAbandoned: true,
      };
      const { db, pool, logs } = await start(
        { maxTotal: 1, timeBetweenEvictionRunsMillis: 100 },
        abandoned,
      );
      const written = Promise.withResolvers();
      const resumed = Promise.withResolvers();
      const hung = db.transaction(async (tx) => {
        await tx.add(1);
        written.resolve();
        await resumed.promise;
      });
      const failed = assert.rejects(hung);
      await written.promise;

      await db.add(2);
      resumed.resolve();
      await failed;
      assert.deepEqual(await database.ids(), [2]);
      assert.equal(pool.stats().abandonedCount, 1);
      assert.match(logs.join(), /reclaim/i);
    });

    behaviour('fails a statement whose connection is revoked, and carries on', async () => {
      const { db, pool } = await start({ maxTotal: 1 });
      await db.items();
      const failed = assert.rejects(async () => await db.execute(server.sleep(60)));
      const running =
        server === postgres
          ? 'SELECT query FROM pg_stat_activity WHERE datname = current_database()'
          : 'SELECT info AS query FROM information_schema.processlist WHERE db = database()';
      await until(async () =>
        assert.ok((await database.query(running)).some(({ query }) => query === server.sleep(60))),
      );
      await pool.revoke(pool.holders()[0].id);
      await failed;
      await db.add(1);
      assert.deepEqual(await database.ids(), [1]);
    });

    behaviour('leaves the pool open when it closes', async () => {
      const { db, pool } = await start();
      await db.items();
      await db.close();
      db.close = () => {};
      await pool.use((client) => client.query('INSERT INTO items (id) VALUES (1)'));
      assert.deepEqual(await database.ids(), [1]);
    });
  });
}
