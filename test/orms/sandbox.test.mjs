import assert from 'node:assert/strict';
import { after, afterEach, before, beforeEach, describe, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { openSandbox } from 'nestjs-pool/testing';
import { ON_MYSQL, ON_POSTGRES } from './orms/index.mjs';
import { startApp, until } from './support/app.mjs';
import { createDatabase, mysql, postgres } from './support/servers.mjs';

const failure = new Error('The work failed');
const fail = () => Promise.reject(failure);
const range = (length) => Array.from({ length }, (_, index) => index + 1);
const idsOf = (items) => items.map(({ id }) => id);

const surprises = [];
process.on('uncaughtExceptionMonitor', (error) => surprises.push(error));
process.on('warning', (warning) => warning.code === 'POOL_SANDBOX' && surprises.push(warning));

for (const orm of ON_POSTGRES) describeOrm(orm, postgres);
for (const orm of ON_MYSQL) describeOrm(orm, mysql);

/** One app serves all the tests, and nothing but the sandbox cleans up between them. */
function describeOrm(orm, server) {
  void describe(`${orm.name} in a sandbox on ${server.name}`, () => {
    let database, app, db, pool, pools, sandbox, sample;
    const ids = async () => idsOf(await db.items());
    const transact = (work, options) => pools.transaction('db', work, options);
    const behaviour = (title, test) => void it(title, { timeout: 30_000 }, test);

    before(async () => {
      database = await createDatabase(server);
      const source = { [server.urlOption]: database.url, ...orm.connectsWith };
      const factory = server.factory(
        source,
        server === postgres ? { poolPreparedStatements: true } : {},
      );
      app = await startApp(orm, { factory, config: { maxTotal: 3 } });
      ({ db, pool, pools } = app);
      sample = await db.sample();
    });
    beforeEach(async () => void (sandbox = await openSandbox(pool)));
    afterEach(async () => {
      await until(() => assert.deepEqual(pool.holders(), [])).finally(sandbox.close);
      assert.deepEqual(await database.ids(), []);
      assert.deepEqual(surprises.splice(0), []);
    });
    after(() => Promise.resolve(app?.close()).finally(() => database.drop()));

    behaviour('reads the same values as outside one', async () => {
      assert.deepEqual(await db.sample(), sample);
      assert.deepEqual(await transact(() => db.sample()), sample);
    });

    behaviour('serves 30 callers, of whom another connection sees nothing', async () => {
      await Promise.all(range(30).map((id) => db.add(id)));
      assert.deepEqual(await ids(), range(30));
      assert.deepEqual(await database.ids(), []);
    });

    behaviour('goes on after a statement has failed', async () => {
      await db.add(1);
      await assert.rejects(async () => await db.execute('INSERT INTO items (id) VALUES (1)'));
      await db.add(2);
      assert.deepEqual(await ids(), [1, 2]);
    });

    behaviour('keeps its own transactions apart from each other and from lone writes', async () => {
      const inTransaction = (id) =>
        db.transaction(async (tx) => {
          await tx.add(id);
          if (id % 3 === 0) throw failure;
        });
      await Promise.allSettled(
        range(12).map((id) => (id % 3 === 1 ? db.add(id) : inTransaction(id))),
      );
      assert.deepEqual(
        await ids(),
        range(12).filter((id) => id % 3 !== 0),
      );
    });

    behaviour('commits and rolls back with the shared transaction', async () => {
      const addThree = (first) => async (raw) => {
        await raw.query(`INSERT INTO items (id) VALUES (${first})`);
        await Promise.all([db.add(first + 1), db.transaction((tx) => tx.add(first + 2))]);
      };
      await transact(addThree(1));
      await assert.rejects(
        transact((raw) => addThree(4)(raw).then(fail)),
        failure,
      );
      const swallowing = async () => {
        await db.add(7);
        await assert.rejects(db.transaction(fail), failure);
      };
      await assert.rejects(transact(swallowing), { code: 'TRANSACTION_ABORTED' });
      assert.deepEqual(await ids(), range(3));
    });

    behaviour('undoes only a nested call, and runs a requiresNew one', async () => {
      const addAndFail = (id) => async () => {
        await db.add(id);
        throw failure;
      };
      await transact(async () => {
        await db.add(1);
        for (const propagation of ['nested', 'requiresNew'])
          await assert.rejects(transact(addAndFail(2), { propagation }), failure);
        await transact(() => db.add(3), { propagation: 'requiresNew' });
      });
      assert.deepEqual(await ids(), [1, 3]);
    });

    behaviour('takes an isolation level, and is refused where it cannot join', async () => {
      const serializable = (id) => () => db.transaction((tx) => tx.add(id), 'serializable');
      await serializable(1)();
      await transact(serializable(2), { isolation: 'serializable' });
      await assert.rejects(transact(serializable(3), { isolation: 'read committed' }));
      assert.deepEqual(await ids(), [1, 2]);
    });

    behaviour('loses no update between transactions that lock one row', async () => {
      const append = async (on) => {
        const { tenant } = await on.lock(1);
        await on.execute(`UPDATE items SET tenant = '${tenant}x' WHERE id = 1`);
      };
      await db.add(1, 'x');
      await Promise.all([
        transact(() => append(db)),
        transact(() => append(db)),
        db.transaction(append),
      ]);
      await transact(() => Promise.all(range(2).map(() => db.transaction(append))));
      assert.equal((await db.find(1)).tenant, 'xxxxxx');
    });

    behaviour('writes beside its own transaction, which waits for that', async () => {
      await pools.run('db', () =>
        db.transaction(async (tx) => {
          await tx.add(1);
          await db.add(2);
          await tx.add(3);
        }),
      );
      assert.deepEqual(await ids(), range(3));
    });

    behaviour('calls after-commit hooks for what commits', async () => {
      const called = [];
      const add = async (id) => {
        pools.afterCommit('db', () => void called.push(id));
        await (db.addThen ? db.addThen(id, () => void called.push(id)) : db.add(id));
      };
      await assert.rejects(
        transact(() => add(1).then(fail)),
        failure,
      );
      await transact(() => add(2));
      await until(() => assert.deepEqual(called, db.addThen ? [2, 2] : [2]));
    });

    behaviour(
      'streams rows, and frees the connection when the reader stops early',
      async (test) => {
        if (!db.stream) return test.skip('It has no streams.');
        await db.execute(`INSERT INTO items (id) VALUES (${range(300).join('), (')})`);
        assert.deepEqual(idsOf(await Array.fromAsync(db.stream())), range(300));
        assert.deepEqual(idsOf(await transact(() => Array.fromAsync(db.stream()))), range(300));
        for await (const { id } of db.stream()) if (id === 2) break;
        assert.equal((await db.find(1)).id, 1);
      },
    );

    behaviour(
      'covers concurrent requests and a timer, and undoes a request that fails',
      async () => {
        let next = 0;
        const work = () =>
          transact(async () => {
            const id = ++next;
            await db.add(id);
            if (id % 2 === 0) throw failure;
          });
        const responses = await Promise.all(range(6).map(() => app.request(work)));
        await new Promise((resolve) => setTimeout(() => resolve(db.add(7))));
        assert.equal(responses.filter(({ ok }) => ok).length, 3);
        assert.deepEqual(await ids(), [1, 3, 5, 7]);
      },
    );

    behaviour('has a statement cancelled, and keeps what came before', async () => {
      await db.add(1);
      const slow = async () => {
        await db.add(2);
        await db.execute(server.sleep(20));
      };
      await assert.rejects(transact(slow, { timeoutMillis: 300 }), { code: 'CALL_CANCELLED' });
      assert.deepEqual(await ids(), [1]);
    });

    behaviour('has work that outlives the sandbox refused', async () => {
      const late = async () => {
        await sleep(50);
        await db.add(1);
      };
      const refused = assert.rejects(late());
      await sandbox.close();
      sandbox = await openSandbox(pool);
      await refused;
      assert.deepEqual(await ids(), []);
    });

    if (server === postgres) {
      behaviour('ends a local setting with its transaction', async () => {
        const mark = (on, id) =>
          on.execute(
            `INSERT INTO items VALUES (${id}, coalesce(current_setting('app.tenant', true), ''))`,
          );
        const markAs = (tenant, id) =>
          db.transaction(async (tx) => {
            await tx.execute(`SELECT set_config('app.tenant', '${tenant}', true)`);
            await mark(tx, id);
          });
        await Promise.all([markAs('a', 1), markAs('b', 2)]);
        await transact(() => markAs('c', 3).then(() => mark(db, 4)));
        await mark(db, 5);
        assert.deepEqual(
          (await db.items()).map(({ tenant }) => tenant),
          ['a', 'b', 'c', '', ''],
        );
      });
    }

    if (orm.name !== 'Prisma' && server === postgres) {
      behaviour('runs its migrations, and leaves no table', async () => {
        await db.migrate();
        await db.execute('SELECT id FROM migrated');
        await sandbox.close();
        await assert.rejects(database.query('SELECT id FROM migrated'), { code: '42P01' });
      });
    }
  });
}
