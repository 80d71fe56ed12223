import { expect, it } from '@jest/globals';
import { createPgPool } from 'nestjs-pool/postgres';
import { postgres, useDatabase } from '../integration/postgres-mysql.fixture.js';
import { useApps } from '../integration/sql-app.fixture.js';
import { outcomeOf } from '../sql/sql.fixture.js';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';

describeWithServer('DATABASE_URL', "an error in createPgPool's query()", (url) => {
  const server = useDatabase(postgres, url);
  const start = useApps(postgres, () => url);

  it.each(['alone', 'run', 'transact'])('ends a stale named statement: %s', async (way) => {
    const app = await start();
    const table = `${server.schema}.${way}`;
    await server.admin.query(`CREATE TABLE ${table} (v int)`);
    const insert = (value) => {
      const text = `INSERT INTO ${table} VALUES ($1)`;
      const send = () => app.orm.query({ name: 'insert', text, values: [value] });
      return outcomeOf(way === 'alone' ? send() : app[way](send));
    };
    await insert('1');
    await server.admin.query(`ALTER TABLE ${table} ALTER v TYPE text`);
    expect([await insert('a'), await insert('b')]).toEqual(['rejected', 'resolved']);
  });

  it('ends a stray setting that makes statements fail', async () => {
    const orm = createPgPool(server.pool());
    await orm.query("SET search_path = 'elsewhere'; SET ROLE pg_monitor");
    await expect(server.insert(orm, 1)).rejects.toMatchObject({ code: '42501' });
    await server.insert(orm, 2);
    expect(await server.ids()).toEqual([2]);
  });

  it('frees the slot after a query_timeout, stops the statement, and is no idle error', async () => {
    const source = { connectionString: url, query_timeout: 1500 };
    const orm = createPgPool(server.pool({ source, config: { hookTimeoutMillis: 60_000 } }));
    const errors: unknown[] = [];
    orm.on('error', (error) => errors.push(error));
    const id = await server.sessionId(orm);
    await expect(orm.query(postgres.sql.sleep)).rejects.toThrow('Query read timeout');
    expect(await server.sessionId(orm)).not.toBe(id);
    await until(async () => expect(await server.isAlive(id)).toBe(false));
    expect(errors).toEqual([]);
  });

  it.each([
    ['a constraint', `INSERT INTO ${server.table} VALUES (1), (1)`],
    ['a bad value', "SELECT 'a'::int"],
    ['bad syntax', 'SELEC'],
    ['a RAISE', "DO $$ BEGIN RAISE 'no'; END $$"],
    ['a refused BEGIN', 'BEGIN'],
  ])('keeps the connection after %s', async (_name, sql) => {
    const orm = createPgPool(server.pool());
    const id = await server.sessionId(orm);
    expect(await outcomeOf(orm.query(sql))).toBe('rejected');
    expect(await server.sessionId(orm)).toBe(id);
  });
});
