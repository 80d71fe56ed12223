import dns from 'node:dns';
import { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { describe, expect, it, jest } from '@jest/globals';
import { transaction } from 'nestjs-pool/postgres';
import copyStreams from 'pg-copy-streams';
import QueryStream from 'pg-query-stream';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { gate, postgres, useDatabase } from './postgres-mysql.fixture.js';

describeWithServer('DATABASE_URL', 'what is particular to PostgreSQL', (url) => {
  const server = useDatabase(postgres, url);

  it('rejects a transaction in which an error was caught', async () => {
    const run = server.pool().use((db) =>
      transaction(db, async () => {
        await server.insert(db, 1);
        await server.insert(db, 1).catch(() => {});
      }),
    );
    await expect(run).rejects.toThrow('PostgreSQL rolled the transaction back');
    expect(await server.ids()).toEqual([]);
  });

  it('rejects a nested transaction in which an error was caught, and saves the outer', async () => {
    await server.pool().use((db) =>
      transaction(db, async () => {
        await server.insert(db, 1);
        const inner = transaction(db, () => server.insert(db, 1).catch(() => {}));
        await expect(inner).rejects.toMatchObject({ code: '25P02' });
      }),
    );
    expect(await server.ids()).toEqual([1]);
  });

  it('can start again straight after a COMMIT that failed', async () => {
    await server.pool().use(async (db) => {
      await db.query('CREATE TEMP TABLE late (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)');
      const run = transaction(db, () => db.query('INSERT INTO late VALUES (1), (1)'));
      await expect(run).rejects.toMatchObject({ code: '23505' });
      await transaction(db, () => server.insert(db, 1));
    });
    expect(await server.ids()).toEqual([1]);
  });

  it('clears session state with DISCARD ALL, and named statements still work', async () => {
    const pool = server.pool({ options: { resetQuery: 'DISCARD ALL' } });
    const named = { name: 'zone', text: "SELECT current_setting('TimeZone') AS zone" };
    const before = await pool.use(async (db) => {
      const { rows } = await db.query(named);
      await db.query("SET TIME ZONE 'Pacific/Chatham'");
      return rows;
    });
    expect((await pool.use((db) => db.query(named))).rows).toEqual(before);
    expect(server.proxy.accepted).toBe(1);
  });

  // A release without pipeline mode queues the second query, which then must never be sent.
  it('cancels every query that a pipelining client has sent', async () => {
    const lease = await server.pool({ source: { connectionString: url, pipeline: true } }).borrow();
    const { id } = await server.startLongQuery(lease.value);
    const second = lease.value.query(postgres.sql.sleep).catch((error) => error);

    await lease.invalidate();
    await second;
    expect(await server.isAlive(id)).toBe(false);
  });

  it('cancels a query that outlived query_timeout, rather than lend its connection', async () => {
    const source = { connectionString: url, query_timeout: 1000 };
    const pool = server.pool({ source, config: { hookTimeoutMillis: 2500 } });
    const id = await pool.use(async (db) => {
      const id = await server.sessionId(db);
      await expect(db.query(postgres.sql.sleep)).rejects.toThrow('timeout');
      return id;
    });
    expect(await pool.use(server.sessionId)).not.toBe(id);
    expect(await server.isAlive(id)).toBe(false);
  });

  describe.each(['reclaimed', 'cut off'])('a connection that is %s', (fault) => {
    async function lose(pool, id: number) {
      if (fault === 'cut off') server.proxy.cut();
      else await pool.revoke(pool.holders()[0].id);
      await until(async () => expect(await server.isAlive(id)).toBe(false));
      expect(await pool.use(server.ids)).toEqual([]);
    }
    const MANY_ROWS = 'SELECT generate_series(1, 50000000)';
    const COPY_OUT = `COPY (${MANY_ROWS}) TO STDOUT`;

    it.each([
      ['COPY TO', () => copyStreams.to(COPY_OUT)],
      ['a query stream', () => new QueryStream(MANY_ROWS)],
    ])('fails %s that is being read', async (_, make) => {
      const pool = server.pool();
      const { value: db } = await pool.borrow();
      const id = await server.sessionId(db);
      const started = gate();
      const sink = new Writable({
        objectMode: true,
        write: (_chunk, _encoding, next) => (started.open(), setTimeout(next, 1)),
      });
      const outcome = pipeline(db.query(make()), sink).catch((error) => error);
      await started.opened;
      await lose(pool, id);
      expect(await outcome).toHaveProperty('message');
    });

    it('survives a COPY TO that nobody listens to, and that is read again later', async () => {
      const pool = server.pool();
      const { value: db } = await pool.borrow();
      const id = await server.sessionId(db);
      const rows = db.query(copyStreams.to(COPY_OUT));
      await new Promise((resolve) => rows.once('readable', resolve));
      // A socket that nobody reads does not notice a cut, so the lease is revoked either way.
      const [holder] = pool.holders();
      if (fault === 'cut off') server.proxy.cut();
      await pool.revoke(holder!.id);
      await until(async () => expect(await server.isAlive(id)).toBe(false));
      await expect(rows.toArray()).rejects.toHaveProperty('message');
    });

    it('fails a COPY FROM that is still being written, and keeps none of it', async () => {
      const pool = server.pool();
      const { value: db } = await pool.borrow();
      const id = await server.sessionId(db);
      const rows = db.query(copyStreams.from(`COPY ${server.table} (id) FROM STDIN`));
      const write = (text) => new Promise((resolve) => rows.write(text, resolve));
      await write('1\n');
      await lose(pool, id);
      expect(await write('2\n')).toHaveProperty('message');
    });
  });

  it('sends a cancel to the server that has the query, without a second look-up', async () => {
    const source = new URL(url);
    source.hostname = 'localhost';
    const lease = await server.pool({ source }).borrow();
    const { id } = await server.startLongQuery(lease.value);

    const lookup = jest.spyOn(dns, 'lookup');
    await lease.invalidate();
    const lookups = lookup.mock.calls.length;
    lookup.mockRestore();
    expect(lookups).toBe(0);
    expect(await server.isAlive(id)).toBe(false);
  });

  it.each([
    ['dropped', '26000', () => 'DEALLOCATE ALL'],
    ['outdated', '0A000', () => `ALTER TABLE ${server.table} ADD note text`],
  ])('retires a connection whose named statement is %s', async (_, code, change) => {
    const pool = server.pool({ abandoned: null });
    const named = { name: 'items', text: `SELECT * FROM ${server.table}` };
    await pool.use(async (db) => {
      await db.query(named);
      await db.query(change());
      await expect(db.query(named)).rejects.toMatchObject({ code });
    });
    expect((await pool.use((db) => db.query(named))).rows).toEqual([]);
  });

  it('rejects, calls back or throws on a dead handle, as the client would answer', async () => {
    const { db } = await server.pool().use((db) => ({ db }));
    const ended = { code: 'LEASE_ENDED' };
    await expect(db.query('SELECT 1')).rejects.toMatchObject(ended);
    expect(await new Promise((resolve) => db.query('SELECT 1', resolve))).toMatchObject(ended);
    expect(() => db.escapeLiteral('a')).toThrow(expect.objectContaining(ended));
  });
});
