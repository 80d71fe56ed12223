import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, jest } from '@jest/globals';
import { asPgPool } from 'nestjs-pool/postgres';
import { gate, mysql, postgres, useDatabase } from '../integration/postgres-mysql.fixture.js';
import { dropInFor, ormTransaction, useApps } from '../integration/sql-app.fixture.js';
import { startContext } from '../nest/start-app.js';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { fail, failure, ignore, outcomeOf } from './sql.fixture.js';

/** An ORM's transaction inside its own, which fails while the outer one goes on. */
async function undoneSavepoint(client, work: () => unknown) {
  await client.query('SAVEPOINT sp1');
  await work();
  await client.query('ROLLBACK TO SAVEPOINT sp1');
}

for (const driver of [postgres, mysql]) {
  describeWithServer(driver.variable, `what a call is told on ${driver.name}`, (url) => {
    const server = useDatabase(driver, url);
    const start = useApps(driver, () => url);
    const { insert, ids } = server;

    describe("an ORM's ROLLBACK TO SAVEPOINT", () => {
      const nested = { propagation: 'nested' };
      const writers = {
        'the handle': ({ db }) => insert(db, 2),
        'the drop-in': ({ orm }) => insert(orm, 2),
        "another ORM's transaction": ({ orm }) => ormTransaction(orm, (own) => insert(own, 2)),
        'a call that joins': ({ transact, orm }) => transact(() => insert(orm, 2)),
        'an exclusive call': ({ run }) => run((own) => insert(own, 2), { exclusive: true }),
        'a nested call': ({ transact }) => transact((own) => insert(own, 2), nested),
        "a nested call's drop-in": ({ transact, orm }) => transact(() => insert(orm, 2), nested),
        'a nested call in another': ({ transact, orm }) =>
          transact(() => transact(() => insert(orm, 2), nested), nested),
        'transaction()': ({ db }) => driver.transaction(db, (own) => insert(own, 2)),
      };

      it.each(Object.keys(writers))('loses no write that %s made beside it', async (writer) => {
        const context = await start();
        const { transact, orm } = context;
        await context.pool.reconfigure({ maxWaitMillis: 1000 });
        const [saved, written] = [gate(), gate()];
        const outcome = await outcomeOf(
          transact((db) =>
            Promise.all([
              ormTransaction(orm, (client) =>
                undoneSavepoint(client, () => (saved.open(), written.opened)),
              ),
              saved.opened.then(() => writers[writer]({ ...context, db })).finally(written.open),
            ]),
          ),
        );
        expect(await ids()).toEqual(outcome === 'resolved' ? [2] : []);
      });

      it('undoes its own writes, and none from before or after it', async () => {
        const { transact, orm } = await start();
        await transact(async () => {
          await transact(() => insert(orm, 1), nested);
          await ormTransaction(orm, async (client) => {
            await undoneSavepoint(client, () => insert(client, 2));
            await insert(client, 3);
          });
          await transact(() => insert(orm, 4), nested);
        });
        expect(await ids()).toEqual([1, 3, 4]);
      });
    });

    it("stores nothing of an ORM's transaction that fails after a handle's COMMIT", async () => {
      const { run, orm } = await start();
      const joined = gate();
      let forgotten;
      await run(async (db) => {
        await db.query('BEGIN');
        forgotten = ormTransaction(orm, async (client) => {
          joined.open();
          await sleep(50);
          await insert(client, 1);
          throw failure;
        }).catch(ignore);
        await joined.opened;
        await db.query('COMMIT').catch(ignore);
      });
      await forgotten;
      expect(await ids()).toEqual([]);
    });

    it("stores nothing of one that has only its client at a handle's COMMIT", async () => {
      const { run, orm } = await start();
      await run(async (db) => {
        await db.query('BEGIN');
        const client = await orm.connect();
        const work = () => sleep(50).then(() => insert(client, 1).then(fail));
        await Promise.allSettled([
          db.query('COMMIT'),
          ormTransaction({ connect: () => client }, work),
        ]);
      });
      expect(await ids()).toEqual([]);
    });

    describe('transaction() on an object from use(), inside another call,', () => {
      const writers = {
        'the drop-in': ({ orm }) => insert(orm, 1),
        'a pooled call': ({ run }) => run((db) => insert(db, 1)),
        'a call that joins': ({ transact }) => transact((db) => insert(db, 1)),
      };

      describe.each(['run', 'transact'])('such as %s()', (outer) => {
        it.each(Object.keys(writers))('takes in %s', async (writer) => {
          const context = await start({ config: { maxTotal: 2 } });
          const work = () => writers[writer](context).then(fail);
          await context[outer](() =>
            expect(context.pool.use((db) => driver.transaction(db, work))).rejects.toBe(failure),
          );
          expect(await ids()).toEqual([]);
        });
      });
    });

    describe('afterCommit in transaction() on a borrowed object', () => {
      const use = (pool, work) => pool.use(work);
      const borrow = async (pool, work) => {
        const lease = await pool.borrow();
        return work(lease.value).finally(() => lease.release());
      };

      describe.each([
        { way: 'use()', lend: use },
        { way: 'use(), beside a drop-in', lend: use, hasDropIn: true },
        { way: 'borrow(), beside a drop-in', lend: borrow, hasDropIn: true },
        { way: 'use() of a keyed pool', lend: (pool, work) => pool.use('a', work), keyed: true },
        {
          way: 'use() of a keyed pool, beside a drop-in',
          lend: (pool, work) => pool.use('a', work),
          keyed: true,
          hasDropIn: true,
        },
      ])('from $way', ({ lend, keyed, hasDropIn }) => {
        const prepare = async () => {
          const factory = driver.factory(keyed ? () => url : url);
          const { pools, db: pool } = await startContext({ db: { factory } });
          if (hasDropIn) dropInFor(driver, pool, keyed ? { key: 'a' } : {});
          const hook = jest.fn();
          const place = (rest: () => unknown) =>
            lend(pool, (db) =>
              driver.transaction(db, async (tx) => {
                pools.afterCommit('db', hook);
                await insert(tx, 1);
                return rest();
              }),
            );
          return { hook, place };
        };

        it('never runs after a rollback', async () => {
          const { hook, place } = await prepare();
          await expect(place(fail)).rejects.toBe(failure);
          expect(await ids()).toEqual([]);
          expect(hook).not.toHaveBeenCalled();
        });

        it('runs once, after the commit', async () => {
          const { hook, place } = await prepare();
          await place(() => expect(hook).not.toHaveBeenCalled());
          await until(() => expect(hook).toHaveBeenCalledTimes(1));
          expect(await ids()).toEqual([1]);
        });
      });
    });

    describe('afterCommit at shutdown', () => {
      const startWith = (shutdownTimeoutMillis: number) =>
        startContext({ db: { factory: driver.factory(url) }, shutdownTimeoutMillis });

      it('is waited for, and can still use the pool', async () => {
        const { pools, close, logs } = await startWith(20_000);
        await pools.transaction('db', async (db) => {
          await insert(db, 1);
          pools.afterCommit('db', async () => {
            await sleep(100);
            await pools.run('db', (own) => insert(own, 2));
          });
        });
        await close();
        expect([await ids(), logs]).toEqual([[1, 2], []]);
      });

      it('is waited for if its transaction commits during the shutdown', async () => {
        const { pools, close } = await startWith(20_000);
        const [begun, closing] = [gate(), gate()];
        const sent = jest.fn();
        const placed = pools.transaction('db', async (db) => {
          await insert(db, 1);
          pools.afterCommit('db', () => sleep(100).then(sent));
          begun.open();
          await closing.opened;
        });
        await begun.opened;
        const closed = close();
        await sleep(20).then(closing.open);
        await Promise.all([placed, closed]);
        expect(sent).toHaveBeenCalledTimes(1);
      });

      it('is waited for if another hook has registered it', async () => {
        const { pools, close } = await startWith(20_000);
        const sent = jest.fn();
        const commitThen = (hook: () => unknown) =>
          pools.transaction('db', () => pools.afterCommit('db', () => sleep(50).then(hook)));
        await commitThen(() => commitThen(sent));
        await close();
        expect(sent).toHaveBeenCalledTimes(1);
      });

      it('is logged if it outlasts the limit', async () => {
        const { pools, close, logs } = await startWith(50);
        await pools.transaction('db', () => pools.afterCommit('db', () => gate().opened));
        await close();
        expect(logs).toEqual([expect.stringMatching(/after.?commit/i)]);
      });
    });
  });
}

describeWithServer('DATABASE_URL', 'a rollback on asPgPool() that takes in other work', (url) => {
  const { insert, ids } = useDatabase(postgres, url);
  const start = useApps(postgres, () => url);
  const calls = {
    '@Transactional': ({ transact }, work) => transact(work),
    'a call that joins': ({ transact }, work) => transact(() => transact(work)),
    'a nested call': ({ transact }, work) =>
      transact(() => transact(work, { propagation: 'nested' })),
    'transaction()': ({ run }, work) => run((db) => postgres.transaction(db, work)),
  };

  it('loses no write of a call that has returned before it', async () => {
    const { run, pool } = await start();
    await pool.reconfigure({ maxWaitMillis: 1000 });
    const [begun, returned] = [gate(), gate()];
    let forgotten;
    const call = run(async (db) => {
      const work = () => (begun.open(), returned.opened.then(() => sleep(50)).then(fail));
      forgotten = ormTransaction(asPgPool(db), work).catch(ignore);
      await begun.opened;
      await nextTurn();
      await insert(db, 1).finally(returned.open);
    });
    const outcome = await outcomeOf(call);
    await forgotten;
    expect(await ids()).toEqual(outcome === 'resolved' ? [1] : []);
  });

  it.each(Object.keys(calls))('leaves %s either committed or rejected', async (call) => {
    const context = await start();
    const hook = jest.fn();
    const outcome = await outcomeOf(
      calls[call](context, async (db) => {
        await insert(db, 1);
        context.pools.afterCommit('db', hook);
        await ormTransaction(asPgPool(db), async () => {
          await nextTurn();
          await insert(db, 2);
          throw failure;
        }).catch(ignore);
      }),
    );
    expect([await ids(), hook.mock.calls.length]).toEqual(
      outcome === 'resolved' ? [[1], 1] : [[], 0],
    );
  });
});
