import { expect, it } from '@jest/globals';
import { transaction } from 'nestjs-pool/postgres';
import { describeWithServer } from '../support/servers.js';
import { postgres, useDatabase } from './postgres-mysql.fixture.js';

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

  it('cancels every query that a pipelining client has sent', async () => {
    const lease = await server.pool({ source: { connectionString: url, pipeline: true } }).borrow();
    const { id } = await server.startLongQuery(lease.value);
    const second = lease.value.query(postgres.sql.sleep).catch((error) => error);

    await lease.invalidate();
    await second;
    expect(await server.isAlive(id)).toBe(false);
  });

  it('cancels a query that outlived query_timeout, rather than lend its connection', async () => {
    const pool = server.pool({ config: { hookTimeoutMillis: 2500 } });
    const id = await pool.use(async (db) => {
      const id = await server.sessionId(db);
      await expect(db.query({ text: postgres.sql.sleep, query_timeout: 20 })).rejects.toThrow();
      return id;
    });
    expect(await pool.use(server.sessionId)).not.toBe(id);
    expect(await server.isAlive(id)).toBe(false);
  });
});
