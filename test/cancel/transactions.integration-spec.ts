import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import { gate, postgres } from '../integration/postgres-mysql.fixture.js';
import { ormTransaction } from '../integration/sql-app.fixture.js';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { CANCELLED, DRIVERS, useCancelling } from './fixture.js';

const forever = () => new Promise(() => {});
const LIMITED = { timeoutMillis: 300 };

for (const driver of DRIVERS) {
  describeWithServer(driver.variable, `cancelling transactions on ${driver.name}`, (url) => {
    const suite = useCancelling(driver, url);
    const { server, slow } = suite;
    /** It would wait for a transaction that had inserted this row and was still open. */
    const expectUnlocked = (id: number) => server.insert(server.admin, id);

    const kinds = {
      managed: (app, work) => app.transact(work),
      "an ORM's": (app, work) => ormTransaction(app.orm, work),
      "a handle's": (app, work) => app.run((db) => driver.transaction(db, work)),
      'a nested': (app, work) => app.transact(() => app.transact(work, { propagation: 'nested' })),
    };

    it.each(Object.keys(kinds))('rolls back %s one that swallows the error', async (kind) => {
      const app = await suite.start();
      const call = app.cancellable(() =>
        kinds[kind](app, async (db) => {
          await server.insert(db, 1);
          await db.query(slow).catch(() => {});
        }),
      );
      await app.sleeping();
      call.cancel();
      expect(await call.outcome).toMatchObject(CANCELLED);
      await app.expectKept();
      expect(await server.ids()).toEqual([]);
    });

    it.each(Object.keys(kinds))('frees the locks of %s one that is idle', async (kind) => {
      const app = await suite.start();
      const [inserted, resumed] = [gate(), gate()];
      const call = app.cancellable(() =>
        kinds[kind](app, async (db) => {
          await server.insert(db, 1);
          await (inserted.open(), resumed.opened);
        }),
      );
      await inserted.opened;
      call.cancel();
      await expectUnlocked(1);
      resumed.open();
      expect(await call.outcome).toMatchObject(CANCELLED);
      await app.expectKept();
    });

    if (driver === postgres) {
      it.each(['managed', "an ORM's"])('never cancels the COMMIT of %s one', async (kind) => {
        const table = `${server.schema}.slow_${kind.length}`;
        await server.admin.query(`
          CREATE TABLE ${table} (id int);
          CREATE FUNCTION ${table}() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1); RETURN NULL; END';
          CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON ${table} INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION ${table}()`);
        const app = await suite.start();
        const call = app.cancellable(() =>
          kinds[kind](app, (db) => db.query(`INSERT INTO ${table} VALUES (1)`).then(() => 'done')),
        );
        await app.sleeping();
        call.cancel();
        expect([await call.outcome, suite.relay.cancels]).toEqual(['done', 0]);
        expect(await driver.rows(server.admin, `SELECT id FROM ${table}`)).toEqual([{ id: 1 }]);
      });
    }

    it('runs the afterCommit() functions of a call that is cancelled after its commit', async () => {
      const app = await suite.start();
      const [committed, cancelled] = [gate(), gate()];
      const call = app.cancellable(async () => {
        await app.transact(() =>
          app.pools.afterCommit('db', () => cancelled.opened.then(() => server.insert(app.orm, 1))),
        );
        await (committed.open(), cancelled.opened);
      });
      await committed.opened;
      call.cancel();
      cancelled.open();
      await until(async () => expect(await server.ids()).toEqual([1]));
    });

    it('stays inside a transaction that its caller began with SQL', async () => {
      const app = await suite.start({ config: { maxTotal: 2 } });
      await app.run(async (db) => {
        await db.query('BEGIN');
        await app.pools.cancellable(() =>
          server.insert(db, 1).then(() => server.insert(app.orm, 2)),
        );
        await db.query('ROLLBACK');
      });
      expect(await server.ids()).toEqual([]);
    });

    const hangs = {
      'runs a statement': (_, db) => db.query(slow),
      'awaits something else': forever,
      'has a callee that hangs': (app) => app.transact(() => app.run(forever)),
      "has an ORM's client that is never released": (app) => app.orm.connect().then(forever),
      "hangs in an ORM's transaction": (app) => ormTransaction(app.orm, forever),
      'hangs in a savepoint': (app) => app.transact(forever, { propagation: 'nested' }),
    };

    it.each(Object.keys(hangs))('ends at timeoutMillis while it %s', async (hang) => {
      const app = await suite.start();
      const work = (db) => server.insert(db, 1).then(() => hangs[hang](app, db));
      await expect(app.transact(work, LIMITED)).rejects.toMatchObject(CANCELLED);
      await expectUnlocked(1);
      await app.expectKept();
    });

    it('ends at timeoutMillis while it waits for a lock', async () => {
      const app = await suite.start();
      const other = await driver.connect(url);
      await other.query('BEGIN');
      await server.insert(other, 2);
      const work = (db) => server.insert(db, 1).then(() => server.insert(db, 2));
      await expect(app.transact(work, LIMITED)).rejects.toMatchObject(CANCELLED);
      await expectUnlocked(1);
      await other.end();
      await app.expectKept();
    });

    it('ends at timeoutMillis while it waits for a connection', async () => {
      const app = await suite.start();
      const lease = await app.pool.borrow();
      await expect(app.transact(forever, LIMITED)).rejects.toMatchObject(CANCELLED);
      await lease.release();
    });

    it('lets a method that wakes after its limit write nothing', async () => {
      const app = await suite.start();
      const woken = gate();
      let late!: Promise<any[]>;
      const work = (db) =>
        (late = woken.opened.then(() =>
          Promise.allSettled([server.insert(db, 1), server.insert(app.orm, 2)]),
        ));
      await expect(app.transact(work, LIMITED)).rejects.toMatchObject(CANCELLED);
      woken.open();
      expect((await late).map(({ status }) => status)).toEqual(['rejected', 'rejected']);
      expect(await server.ids()).toEqual([]);
    });

    it('shares its limit among its retries', async () => {
      const app = await suite.start();
      const conflict =
        driver === postgres
          ? "DO $$ BEGIN RAISE EXCEPTION USING ERRCODE = '40001'; END $$"
          : "SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213";
      let attempts = 0;
      const work = (db) => (attempts++, sleep(50).then(() => db.query(conflict)));
      const outcome = app.transact(work, { timeoutMillis: 1000, retries: 1000 });
      await expect(outcome).rejects.toMatchObject(CANCELLED);
      const made = attempts;
      await sleep(200);
      expect([made > 1, attempts]).toEqual([true, made]);
    });

    it.each([
      ['a statement', (db) => db.query(slow)],
      ['something else', forever],
    ])("undoes only its savepoint when a nested call's limit passes in %s", async (_, hang) => {
      const app = await suite.start();
      await app.transact(async (db) => {
        await server.insert(db, 1);
        const inner = (own) => server.insert(own, 2).then(() => hang(own));
        const nested = app.transact(inner, { ...LIMITED, propagation: 'nested' });
        await expect(nested).rejects.toMatchObject(CANCELLED);
        await server.insert(db, 3);
      });
      expect(await server.ids()).toEqual([1, 3]);
    });

    it("fails its caller's transaction when the limit of a call that joined it passes", async () => {
      const app = await suite.start();
      const outer = app.transact(async () => {
        const joined = app.transact((db) => server.insert(db, 1).then(forever), LIMITED);
        await expect(joined).rejects.toMatchObject(CANCELLED);
      });
      await expect(outer).rejects.toMatchObject({ code: 'TRANSACTION_ABORTED' });
      expect(await server.ids()).toEqual([]);
    });

    it("leaves its caller's lease usable", async () => {
      const app = await suite.start();
      await app.run(async (db) => {
        const work = (own) => server.insert(own, 1).then(() => app.orm.connect().then(forever));
        await expect(app.transact(work, LIMITED)).rejects.toMatchObject(CANCELLED);
        await server.insert(db, 2);
      });
      expect(await server.ids()).toEqual([2]);
    });

    it('commits within its limit, and leaves later work alone', async () => {
      const app = await suite.start();
      await app.transact((db) => server.insert(db, 1), { timeoutMillis: '20s' });
      await app.transact((db) => server.insert(db, 2), { timeoutMillis: -1 });
      expect(await server.ids()).toEqual([1, 2]);
    });
  });
}
