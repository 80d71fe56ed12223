import { expect, it } from '@jest/globals';
import { createMysqlPool } from 'nestjs-pool/mysql';
import copyStreams from 'pg-copy-streams';
import Cursor from 'pg-cursor';
import QueryStream from 'pg-query-stream';
import { gate, postgres } from '../integration/postgres-mysql.fixture.js';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { CANCELLED, DRIVERS, sleepSql, startCancellable, useCancelling } from './fixture.js';

const codeOf = (promise: Promise<unknown>) =>
  promise.then(
    () => 'resolved',
    (error) => error.code,
  );

for (const driver of DRIVERS) {
  describeWithServer(driver.variable, `cancelling statements on ${driver.name}`, (url) => {
    const suite = useCancelling(driver, url);
    const { server, slow } = suite;
    const isPostgres = driver === postgres;

    const ways = {
      'a drop-in pool': ({ orm }) => orm.query(slow),
      "a drop-in pool's client": async ({ orm }) => {
        const client = await orm.connect();
        await client.query(slow).finally(() => client.release());
      },
      'a handle': ({ run }) => run((db) => db.query(slow)),
      'a lease from use()': ({ pool }) => pool.use((db) => db.query(slow)),
      'a prepared statement': ({ orm }) =>
        isPostgres ? orm.query({ name: 'slow', text: slow }) : orm.execute(slow),
      'a stream': ({ run, pool }) =>
        isPostgres
          ? run((db) => db.query(new QueryStream(slow)).toArray())
          : (createMysqlPool(pool).query(slow).stream() as any).toArray(),
      ...(isPostgres && {
        'a cursor': ({ run }) => run((db) => db.query(new Cursor(slow)).read(1)),
      }),
    };

    it.each(Object.keys(ways))('stops a statement of %s, and keeps the connection', async (way) => {
      const app = await suite.start();
      const events: unknown[] = [];
      app.pool.on('cancel', ({ cause }) => events.push(cause));
      const call = app.cancellable(() => ways[way](app));
      await app.sleeping();
      call.cancel();
      expect(await call.outcome).toMatchObject(CANCELLED);
      await app.expectKept();
      expect(events).toEqual(['signal']);
    });

    it('ends a stream whose reader is busy with something else', async () => {
      const app = await suite.start();
      const rows = isPostgres
        ? 'SELECT generate_series(1, 10000000)'
        : 'SELECT SPACE(10000) FROM information_schema.COLLATIONS a, information_schema.COLLATIONS b, information_schema.COLLATIONS c';
      const [reading, busy] = [gate(), gate()];
      const read = async (stream) => {
        for await (const _ of stream) await (reading.open(), busy.opened);
      };
      const call = app.cancellable(() =>
        isPostgres
          ? app.run((db) => read(db.query(new QueryStream(rows))))
          : read(createMysqlPool(app.pool).query(rows).stream()),
      );
      await reading.opened;
      call.cancel();
      await until(() => expect(app.pool.holders()[0]?.sql.state).not.toBe('running'));
      busy.open();
      expect(await call.outcome).toMatchObject(CANCELLED);
      await app.expectKept();
    });

    if (isPostgres) {
      it('fails the next read of a cursor that was idle', async () => {
        const app = await suite.start();
        const [reading, busy] = [gate(), gate()];
        const call = app.cancellable(() =>
          app.run(async (db) => {
            const cursor = db.query(new Cursor('SELECT generate_series(1, 10)'));
            await cursor.read(1);
            await (reading.open(), busy.opened);
            return cursor.read(1);
          }),
        );
        await reading.opened;
        call.cancel();
        await until(() => expect(app.pool.holders()[0].sql.state).toBe('idle'));
        busy.open();
        expect(await call.outcome).toMatchObject(CANCELLED);
        await app.expectKept();
      });

      it('does not commit what a half-read cursor has written', async () => {
        const app = await suite.start();
        const reading = gate();
        const call = app.cancellable(() =>
          app.run(async (db) => {
            const text = `INSERT INTO ${server.table} SELECT generate_series(1, 10) RETURNING id`;
            const cursor = db.query(new Cursor(text));
            await cursor.read(1);
            await new Promise((resolve) => (cursor.on('error', resolve), reading.open()));
          }),
        );
        await reading.opened;
        call.cancel();
        await call.outcome;
        await until(async () => expect(await server.isAlive(app.id)).toBe(false));
        expect(await server.ids()).toEqual([]);
      });

      it('stops a COPY', async () => {
        const app = await suite.start();
        const copy = () => copyStreams.to(`COPY (${slow}) TO STDOUT`);
        const call = app.cancellable(() => app.run((db) => db.query(copy()).toArray()));
        await app.sleeping();
        call.cancel();
        expect(await call.outcome).toMatchObject(CANCELLED);
        await app.expectKept();
      });
    }

    it('withdraws the statements that wait, and refuses later ones', async () => {
      const app = await suite.start();
      const call = app.cancellable(() =>
        app.run(async (db) => [
          ...(await Promise.all([db.query(slow), server.insert(db, 1)].map(codeOf))),
          await codeOf(server.insert(db, 2)),
          await codeOf(server.insert(app.orm, 3)),
        ]),
      );
      await app.sleeping();
      call.cancel();
      expect(await call.outcome).toEqual(Array(4).fill('CALL_CANCELLED'));
      await app.expectKept();
      expect(await server.ids()).toEqual([]);
    });

    it('withdraws a statement that waits for a connection, and borrows for no later one', async () => {
      const app = await suite.start();
      const lease = await app.pool.borrow();
      const call = app.cancellable(async () => [
        await codeOf(server.insert(app.orm, 1)),
        await codeOf(server.insert(app.orm, 2)),
        await codeOf(app.transact((db) => server.insert(db, 3))),
      ]);
      await until(() => expect(app.pool.stats().numWaiters).toBe(1));
      call.cancel();
      expect(await call.outcome).toEqual(Array(3).fill('CALL_CANCELLED'));
      await lease.release();
    });

    it("leaves alone its caller's statements on the same connection", async () => {
      const app = await suite.start();
      await app.run(async (db) => {
        const before = db.query(sleepSql(driver, 0.2));
        const waiting = app.cancellable(() => server.insert(db, 1));
        const running = app.cancellable(() => db.query(slow));
        const after = server.insert(db, 2);
        waiting.cancel();
        expect(await waiting.outcome).toMatchObject(CANCELLED);
        await before;
        await app.sleeping();
        running.cancel();
        expect(await running.outcome).toMatchObject(CANCELLED);
        await after;
      });
      expect(await server.ids()).toEqual([2]);
    });

    it('resolves a statement that finished first, and sends nothing until the cancel has landed', async () => {
      const app = await suite.start();
      const lock = await driver.connect(url);
      await lock.query('BEGIN');
      await server.insert(lock, 1);
      const [held, landed] = [gate(), gate()];
      suite.relay.hold = () => (held.open(), landed.opened);

      const call = app.cancellable(() => server.insert(app.orm, 1).then(() => 'inserted'));
      await until(() => expect(app.pool.holders()[0].sql.state).toBe('running'));
      call.cancel();
      await held.opened;
      await lock.query('ROLLBACK').finally(() => lock.end());
      expect(await call.outcome).toBe('inserted');

      const next = app.orm.query(sleepSql(driver, 0.3));
      setTimeout(landed.open, 100);
      await next;
      await app.expectKept();
      expect(await server.ids()).toEqual([1]);
    });

    it.each([
      ['gets no answer', () => gate().opened],
      ['is cut off', (sender) => (sender.resetAndDestroy(), gate().opened)],
    ])('destroys the connection if a cancel %s, and claims no outcome', async (_, hold) => {
      const app = await suite.start();
      suite.relay.hold = (sender) => (suite.relay.cancels === 1 ? hold(sender) : undefined);
      const call = app.cancellable(() => app.orm.query(slow));
      await app.sleeping();
      call.cancel();
      expect((await call.outcome).message).toContain('The pool closed this connection');
      expect(await server.sessionId(app.orm)).not.toBe(app.id);
      await until(async () => expect(await server.isAlive(app.id)).toBe(false));
    });

    it("does not lend out a session whose lock's release was refused", async () => {
      const app = await suite.start();
      const [lock, unlock] = isPostgres
        ? [`pg_advisory_lock(${app.id})`, `pg_advisory_unlock(${app.id})`]
        : [`GET_LOCK('${server.schema}', 0)`, `RELEASE_LOCK('${server.schema}')`];
      const call = app.cancellable(() =>
        app.run(async (db) => {
          await db.query(`SELECT ${lock}`);
          await db.query(slow).finally(() => db.query(`SELECT ${unlock}`));
        }),
      );
      await app.sleeping();
      call.cancel();
      expect(await call.outcome).toMatchObject(CANCELLED);
      await until(async () => expect(await server.isAlive(app.id)).toBe(false));
    });

    it('opens a few sockets for a thousand calls that are cancelled at once', async () => {
      const { pools, pool, orm } = await suite.start({ config: { maxTotal: 12 } });
      const lock = await driver.connect(url);
      try {
        await lock.query('BEGIN');
        await server.insert(lock, 1);
        const calls = Array.from({ length: 1000 }, () =>
          startCancellable(pools, () => server.insert(orm, 1)),
        );
        const waiting = isPostgres
          ? "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query"
          : 'SELECT 1 FROM information_schema.PROCESSLIST WHERE INFO';
        const blocked = `${waiting} LIKE 'INSERT INTO ${server.table}%'`;
        await until(
          async () => expect(await driver.rows(server.admin, blocked)).toHaveLength(12),
          20_000,
        );
        for (const call of calls) call.cancel();
        for (const call of calls) expect(await call.outcome).toMatchObject(CANCELLED);
      } finally {
        await lock.end();
      }
      expect(await server.ids()).toEqual([]);
      expect(suite.relay.accepted).toBeLessThanOrEqual(12 + (isPostgres ? 24 : 2));
      expect(pool.stats()).toMatchObject({ createdCount: 12, destroyedCount: 0 });
    });
  });
}
