import { once } from 'node:events';
import { describe, expect, it } from '@jest/globals';
import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/mysql2';
import { Kysely, MysqlDialect, sql as kyselySql } from 'kysely';
import { createMysqlPool } from 'nestjs-pool/mysql';
import { mysql, useDatabase } from '../integration/postgres-mysql.fixture.js';
import { useApps } from '../integration/sql-app.fixture.js';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { aborted, failure, ignore } from './sql.fixture.js';

const DIGITS = `(${Array.from({ length: 10 }, (_, n) => `SELECT ${n} AS n`).join(' UNION ')})`;
/** More rows than a stream buffers, so that an unread one stops the connection. */
const ROWS = `(SELECT a.n FROM ${DIGITS} a, ${DIGITS} b, ${DIGITS} c, ${DIGITS} d)`;
const SELECT = `SELECT n FROM ${ROWS} many`;

async function withConnection(pool, work: (connection) => unknown) {
  const { connection } = await pool.promise().getConnection();
  try {
    return await work(connection);
  } finally {
    connection.release();
  }
}

async function readOne(rows: AsyncIterable<unknown>) {
  for await (const row of rows) return row;
  throw new Error('There was no row.');
}

/** Resolves at the first row, with the connection paused. */
const pauseAtFirstRow = (connection) =>
  new Promise<void>((resolve) => {
    const query = connection.query(SELECT).on('error', ignore);
    query.once('result', () => (connection.pause(), resolve()));
  });

describeWithServer('MYSQL_URL', 'a stream of rows on MySQL', (url) => {
  const { insert, ids } = useDatabase(mysql, url);
  const startApp = useApps(mysql, () => url);
  const start = async (limits) => {
    const context = await startApp({ config: { initialSize: 1 } });
    await context.pool.reconfigure(limits);
    return { ...context, dropIn: createMysqlPool(context.pool) as any };
  };

  describe.each(
    Object.entries({
      'pool.query()': async (pool) => pool.query(SELECT).stream(),
      'connection.query()': async (pool) =>
        (await pool.promise().getConnection()).connection.query(SELECT).stream(),
    }),
  )('from %s, in a transaction,', (_, open) => {
    it('keeps a statement of its reader waiting for a bounded time', async () => {
      const { transact, dropIn, orm } = await start({ maxWaitMillis: 300 });
      const call = transact(async () => {
        for await (const { n } of await open(dropIn)) await insert(orm, n);
      });
      await expect(call).rejects.toMatchObject({ code: 'POOL_TIMEOUT' });
      expect(await ids()).toEqual([]);
    });

    it('fails the call that returns it unread', async () => {
      const { transact, dropIn, orm } = await start({ maxWaitMillis: 300 });
      const call = transact(() => insert(orm, 1).then(() => open(dropIn)));
      await expect(call).rejects.toMatchObject(aborted);
      expect(await ids()).toEqual([]);
    });

    it('does not hold up the rollback', async () => {
      const { transact, dropIn, orm, pool } = await start({ maxWaitMillis: 300 });
      const call = transact(async () => {
        await insert(orm, 1);
        await once(await open(dropIn), 'readable');
        throw failure;
      });
      await expect(call).rejects.toBe(failure);
      await until(() => expect(pool.holders()).toEqual([]));
      expect(await ids()).toEqual([]);
    });
  });

  describe.each(
    Object.entries({
      'a break from pool.query().stream()': (pool) => readOne(pool.query(SELECT).stream()),
      'a break from connection.query().stream()': (pool) =>
        withConnection(pool, (connection) => readOne(connection.query(SELECT).stream())),
      'a release with the stream unread': (pool) =>
        withConnection(pool, (connection) =>
          once(connection.query(SELECT).stream().on('error', ignore), 'readable'),
        ),
      'a release after pause()': (pool) => withConnection(pool, pauseAtFirstRow),
      "a break from Drizzle's iterator": (pool) =>
        readOne(
          drizzle(pool.promise())
            .select({ n: sql`n` })
            .from(sql.raw(`${ROWS} many`))
            .iterator(),
        ),
      "a break from Kysely's stream": (pool) =>
        readOne(
          new Kysely<any>({ dialect: new MysqlDialect({ pool }) })
            .selectFrom(kyselySql.raw(ROWS).as('many'))
            .selectAll()
            .stream(),
        ),
    }),
  )('that is left by %s', (_, leave) => {
    // The next borrower would give up long before the pool gives up on the connection.
    const limits = { maxWaitMillis: 4000, hookTimeoutMillis: 60_000 };

    it('frees the connection', async () => {
      const { dropIn, orm } = await start(limits);
      await leave(dropIn);
      await insert(orm, 1);
      expect(await ids()).toEqual([1]);
    });

    it('lets its transaction go on and commit', async () => {
      const { transact, dropIn, orm } = await start(limits);
      await transact(async () => {
        await insert(orm, 1);
        await leave(dropIn);
        await insert(orm, 2);
      });
      expect(await ids()).toEqual([1, 2]);
    });
  });

  describe("that on('result') has paused, in a transaction,", () => {
    it('keeps a statement waiting for a bounded time', async () => {
      const { transact, dropIn, orm } = await start({ maxWaitMillis: 300 });
      const call = transact(() =>
        withConnection(dropIn, (own) => pauseAtFirstRow(own).then(() => insert(orm, 1))),
      );
      await expect(call).rejects.toMatchObject({ code: 'POOL_TIMEOUT' });
      expect(await ids()).toEqual([]);
    });

    it('does not hold up the rollback', async () => {
      const { transact, dropIn, orm } = await start({ maxWaitMillis: 300 });
      const call = transact(async () => {
        await insert(orm, 1);
        await pauseAtFirstRow((await dropIn.promise().getConnection()).connection);
        throw failure;
      });
      await expect(call).rejects.toBe(failure);
      expect(await ids()).toEqual([]);
    });
  });
});
