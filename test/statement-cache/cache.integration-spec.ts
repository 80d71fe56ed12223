import { afterEach, beforeEach, describe, expect, it, jest } from '@jest/globals';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { outcomeOf, repeat, useCacheDatabase, WARM } from './fixture.js';

const READ = 'SELECT s FROM t WHERE id = $1';
/** pg 8.11 has no pipeline mode, and its client hangs after a value that it cannot serialise. */
const itOnNewerPg = process.env.DRIVERS === 'oldest' ? it.skip : it;

describeWithServer('DATABASE_URL', 'PostgreSQL', (url) => {
  const server = useCacheDatabase(url);
  const { admin } = server;
  beforeEach(() => server.reset());
  afterEach(() => void jest.restoreAllMocks());

  const warm = (db, text = READ, values: unknown[] = [1]) =>
    repeat(WARM, () => db.query(text, values));
  const onServer = async (db): Promise<string[]> =>
    (await db.query('SELECT statement FROM pg_prepared_statements')).rows.map(
      (row) => row.statement,
    );
  const blocked = () =>
    until(async () => {
      const { rows } = await admin.query(
        'SELECT pid FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))',
      );
      return rows[0].pid as number;
    });

  describe('what is prepared', () => {
    it('is a statement that is seen repeatedly, under its own text', async () => {
      const { db, stats } = await server.open();
      await repeat(5, () => db.query(READ, [1]));
      expect(await onServer(db)).toEqual([]);
      await repeat(5, () => db.query(READ, [1]));
      expect(await onServer(db)).toContain(READ);
      expect(stats()).toEqual({ hitCount: 4, missCount: 6, resentCount: 0 });
    });

    it('is nothing by default', async () => {
      const { db, stats } = await server.open({ poolPreparedStatements: undefined });
      await warm(db);
      expect([await onServer(db), stats()]).toEqual([[], undefined]);
    });

    it('is what a function chooses', async () => {
      const { db } = await server.open({ poolPreparedStatements: (text) => text !== READ });
      await warm(db);
      await warm(db, 'SELECT $1::int');
      expect(await onServer(db)).toContain('SELECT $1::int');
      expect(await onServer(db)).not.toContain(READ);
    });

    it('is nothing if that function throws, with one warning', async () => {
      const warn = jest.spyOn(process, 'emitWarning').mockImplementation(() => {});
      const { db } = await server.open({ poolPreparedStatements: (text) => JSON.parse(text) });
      await warm(db);
      await warm(db, 'SELECT $1::int');
      expect(await onServer(db)).toEqual([]);
      expect(warn.mock.calls).toEqual([[expect.stringMatching(/threw/), expect.anything()]]);
    });

    it('leaves out statements that have a name or no parameters', async () => {
      const { db, stats } = await server.open();
      await repeat(WARM, () => db.query({ name: 'own', text: READ, values: [1] }));
      await warm(db, 'SELECT 1', []);
      expect((await db.query('SELECT name FROM pg_prepared_statements')).rows).toEqual([
        { name: 'own' },
      ]);
      expect(stats()).toEqual({ hitCount: 0, missCount: 0, resentCount: 0 });
    });

    it('includes the statements of a plain borrow', async () => {
      const { pool, stats } = await server.open();
      await pool.use((client) => warm(client));
      expect(stats().hitCount).toBe(2);
    });

    it('stays within the limit, and loses the least recently used', async () => {
      const { db } = await server.open({ maxOpenPreparedStatements: ' 4 ' });
      for (let n = 0; n < 10; n++) {
        await warm(db);
        await warm(db, `${READ} LIMIT ${n}`);
        expect((await onServer(db)).length).toBeLessThanOrEqual(4);
      }
      expect(await onServer(db)).toEqual(
        expect.arrayContaining([READ, `${READ} LIMIT 8`, `${READ} LIMIT 9`]),
      );
    });

    it('does not churn when more texts take turns than fit', async () => {
      const { db, stats } = await server.open({ maxOpenPreparedStatements: 6 });
      const round = () => repeat(10, (n) => db.query(`${READ} LIMIT ${n}`, [1]));
      await repeat(WARM, round);
      const [texts, { hitCount }] = [await onServer(db), stats()];
      await repeat(10, round);
      expect(await onServer(db)).toEqual(texts);
      expect(stats().hitCount - hitCount).toBe(10 * (texts.length - 1));
    });

    it('leaves out IN lists that never repeat', async () => {
      const { db } = await server.open();
      await repeat(300, (n) => {
        const values = Array(n + 1).fill(1);
        return db.query(
          `SELECT * FROM t WHERE id IN (${values.map((_, i) => `$${i + 1}`).join()})`,
          values,
        );
      });
      expect(await onServer(db)).toEqual([]);
    });

    it('ages out', async () => {
      const { db } = await server.open();
      await warm(db, "SELECT id FROM t WHERE e = 'a' AND id = $1");
      await admin.query("ALTER TYPE kind RENAME VALUE 'a' TO 'b'");
      const now = performance.now.bind(performance);
      jest.spyOn(performance, 'now').mockImplementation(() => now() + 60_000);
      await expect(db.query("SELECT id FROM t WHERE e = 'a' AND id = $1", [1])).rejects.toThrow(
        /enum/,
      );
    });

    it('is nothing under a reset that discards it', async () => {
      const { db, stats } = await server.open({ resetQuery: 'DISCARD ALL' });
      await repeat(3 * WARM, () => db.query(READ, [1]));
      expect(stats()).toEqual({ hitCount: 0, missCount: 3 * WARM, resentCount: 0 });
    });
  });

  describe('a prepared statement', () => {
    it("keeps pg's row mode, type parsers, callbacks and values", async () => {
      const text = 'SELECT $1::bytea, $2::int[], $3::json, $4::timestamptz, $5::int, $6::text';
      const values = [Buffer.from([0, 255]), [1, null], { a: 1 }, new Date(0), null, 'ü'];
      const types = { getTypeParser: (id) => (value) => `${id} ${value}` };
      const observe = async ({ db }) => {
        const seen: unknown[] = [];
        await repeat(WARM, async () => {
          seen.push(await db.query({ text, values, rowMode: 'array' }));
          seen.push(await db.query({ text, types }, values));
          seen.push(
            await new Promise((done) => db.query(text, values, (_, result) => done(result))),
          );
        });
        return seen.map(({ rows, fields, command, rowCount }: any) => [
          rows,
          fields,
          command,
          rowCount,
        ]);
      };
      const cached = await server.open();
      expect(await observe(cached)).toEqual(
        await observe(await server.open({ poolPreparedStatements: false })),
      );
      expect(cached.stats().hitCount).toBeGreaterThan(WARM);
    });

    itOnNewerPg('survives a value that cannot be serialised, at any use', async () => {
      const { db } = await server.open();
      const text = 'SELECT $1::json AS j';
      await repeat(WARM, async () => {
        await expect(db.query(text, [{ n: 1n }])).rejects.toThrow(/BigInt/);
        await repeat(2, async () => expect((await db.query(text, [{}])).rows).toEqual([{ j: {} }]));
      });
    });

    it.each([5, 6])(
      'survives when its use number %i fails at Bind, or is rolled back',
      async (use) => {
        const { db, stats } = await server.open();
        const client = await db.connect();
        await repeat(use - 1, () => client.query(READ, [1]));
        await expect(client.query(READ, ['x'])).rejects.toMatchObject({ code: '22P02' });
        await client.query('BEGIN');
        await repeat(2, () => warm(client));
        await client.query('ROLLBACK');
        const { hitCount } = stats();
        expect((await client.query(READ, [1])).rows).toEqual([{ s: 'public' }]);
        expect(stats().hitCount).toBe(hitCount + 1);
        client.release();
      },
    );

    it('is not sent again once it has begun to run, whatever its error', async () => {
      await admin.query(`CREATE SEQUENCE runs; CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN PERFORM nextval('runs'); IF NEW.s <> 'ok' THEN RAISE USING ERRCODE = NEW.s; END IF; RETURN NEW; END $$;
        CREATE TRIGGER fail BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION fail()`);
      const { db, stats } = await server.open();
      const insert = (on, code) => on.query('INSERT INTO t (s) VALUES ($1)', [code]);
      await repeat(WARM, () => insert(db, 'ok'));
      for (const code of ['0A000', '26000', '42883']) {
        await expect(insert(db, code)).rejects.toMatchObject({ code });
        const client = await db.connect();
        await client.query('BEGIN');
        await expect(insert(client, code)).rejects.toMatchObject({ code });
        client.release();
      }
      expect((await admin.query('SELECT last_value::int FROM runs')).rows).toEqual([
        { last_value: WARM + 6 },
      ]);
      expect(stats().resentCount).toBe(0);
    });

    it('sees a migration that commits while it waits for the lock', async () => {
      const { db, stats } = await server.open();
      await warm(db, 'UPDATE t SET id = $1', ['007']);
      await admin.query('BEGIN; ALTER TABLE t ALTER id TYPE text');
      const update = db.query('UPDATE t SET id = $1', ['007']);
      await blocked();
      await admin.query('COMMIT');
      await update;
      expect((await admin.query('SELECT id FROM t')).rows).toEqual([{ id: '007' }]);
      expect(stats().resentCount).toBe(1);
    });

    it.each([
      [
        'a cancel',
        '57014',
        '',
        async () => admin.query('SELECT pg_cancel_backend($1)', [await blocked()]),
      ],
      ['statement_timeout', '57014', 'SET statement_timeout = 500', async () => {}],
      ['lock_timeout', '55P03', 'SET lock_timeout = 50', async () => {}],
    ])('is not sent again after %s', async (_, code, setting, stop) => {
      const { db, stats } = await server.open();
      await warm(db);
      await db.query(setting);
      await admin.query('BEGIN; LOCK t');
      const outcome = outcomeOf(db.query(READ, [1]));
      await stop();
      await outcome;
      await admin.query('COMMIT');
      expect([await outcome, stats().resentCount]).toMatchObject([{ code }, 0]);
    });

    it("is not sent again after pg's query_timeout", async () => {
      const { db, stats } = await server.open();
      const client = await db.connect();
      await warm(client, 'UPDATE t SET id = $1', [1]);
      await admin.query('BEGIN; ALTER TABLE t ALTER id TYPE text');
      const update = client.query({ text: 'UPDATE t SET id = $1', values: [2], query_timeout: 50 });
      const outcome = await outcomeOf(update);
      await admin.query('COMMIT');
      await outcomeOf(client.query('SELECT 1'));
      client.release();
      expect(outcome).toMatchObject({ message: 'Query read timeout' });
      expect(stats().resentCount).toBe(0);
    });

    it('keeps its turn among statements that were not waited for', async () => {
      const { pool, stats } = await server.open();
      await pool.use(async (client) => {
        await warm(client, 'UPDATE t SET id = $1', [1]);
        await admin.query('ALTER TABLE t ALTER id TYPE text');
        const [, { rows }] = await Promise.all([
          client.query('UPDATE t SET id = $1', ['007']),
          client.query('SELECT id FROM t'),
        ]);
        expect([rows, stats().resentCount]).toEqual([[{ id: '007' }], 1]);
      });
    });

    it("writes under its transaction's own id, and leaves no portal", async () => {
      const { pools, stats } = await server.open();
      const { rows } = await pools.transaction('db', async (client: any) => {
        await repeat(2, () => warm(client, 'INSERT INTO t (id) VALUES ($1)', [2]));
        return client.query(`SELECT count(DISTINCT xmin::text)::int AS ids,
          (SELECT count(*)::int FROM pg_cursors) AS portals FROM t WHERE id = 2`);
      });
      expect([rows, stats().hitCount]).toEqual([[{ ids: 1, portals: 0 }], 10]);
    });

    it('is not disturbed by ANALYZE, an index or a new column that it does not read', async () => {
      const { db, stats } = await server.open();
      await warm(db);
      await admin.query('ANALYZE t; CREATE INDEX ON t (id); ALTER TABLE t ADD b int');
      await db.query(READ, [1]);
      expect(stats()).toMatchObject({ hitCount: 3, resentCount: 0 });
    });

    it('needs no privilege that the statement does not', async () => {
      await admin.query(`REVOKE ALL ON t FROM PUBLIC; GRANT INSERT (id) ON t TO ${server.role}`);
      const { db, stats } = await server.open({ session: () => ({ role: server.role }) });
      await warm(db, 'INSERT INTO t (id) VALUES ($1)');
      expect(stats()).toMatchObject({ hitCount: 2, resentCount: 0 });
    });

    it('is tried less and less often if it keeps failing', async () => {
      const { db, stats } = await server.open({ session: () => server.settings.getStore() });
      await repeat(300, (n) =>
        server.settings.run({ search_path: n % 2 ? 'public' : 'other' }, () =>
          db.query('UPDATE t SET e = $1', ['a']),
        ),
      );
      expect(stats().resentCount).toBeGreaterThan(0);
      expect(stats().resentCount).toBeLessThan(7);
    });
  });

  itOnNewerPg("refuses pg's pipeline mode", async () => {
    const { db } = await server.open({ source: { connectionString: server.url, pipeline: true } });
    const { message } = (await outcomeOf(db.query('SELECT 1'))) as any;
    expect(message).toMatch(/pipeline mode/);
  });
});
