import { AsyncLocalStorage } from 'node:async_hooks';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { afterAll, beforeAll, expect, it } from '@jest/globals';
import pg from 'pg';
import { from as copyFrom } from 'pg-copy-streams';
import { gate, mysql, postgres } from '../integration/postgres-mysql.fixture.js';
import { ormTransaction } from '../integration/sql-app.fixture.js';
import { ignore, withClient } from '../sql/sql.fixture.js';
import { describeWithServer } from '../support/servers.js';
import { ended, refused, useSandboxes } from './sandbox.fixture.js';

describeWithServer('DATABASE_URL', 'a sandbox on PostgreSQL', (url) => {
  afterAll(() => server.admin.query(`DROP OWNED BY ${role}; DROP ROLE ${role}`));
  const { server, start } = useSandboxes(postgres, url);
  const { insert, ids, table, schema } = server;
  const role = `${schema}_reader`;
  beforeAll(() =>
    server.admin.query(`CREATE ROLE ${role};
      CREATE TABLE ${schema}.late (id int REFERENCES ${table} INITIALLY DEFERRED);
      CREATE TABLE ${schema}.early (id int REFERENCES ${table} DEFERRABLE)`),
  );
  const refer = (db, name: string, id: number) =>
    db.query(`INSERT INTO ${schema}.${name} VALUES (${id})`);
  const violation = { code: '23503' };
  const setting = async (db, name = 'app.tenant') =>
    (await db.query('SELECT current_setting($1, true) AS value', [name])).rows[0].value || null;

  it('checks a deferred constraint at each commit, and others at once', async () => {
    const { orm, transact } = await start();
    for (const id of [1, 2])
      await transact((db) => refer(db, 'late', id).then(() => insert(db, id)));
    let reachedCommit = false;
    const dangling = async (db) => {
      await insert(db, 3).then(() => refer(db, 'late', 9));
      reachedCommit = true;
    };
    await expect(transact(dangling)).rejects.toMatchObject(violation);
    expect(reachedCommit).toBe(true);
    await expect(refer(orm, 'late', 9)).rejects.toMatchObject(violation);
    const early = (db) => refer(db, 'early', 4).then(() => insert(db, 4));
    await expect(transact(early)).rejects.toMatchObject(violation);
    expect(await ids(orm)).toEqual([1, 2]);
  });

  it('gives each caller its tenant settings, inside another tenant’s transaction too', async () => {
    const tenants = new AsyncLocalStorage<any>();
    const factory = postgres.factory(url, { session: () => tenants.getStore() });
    const { orm, transact } = await start({ factory });
    const who = async (db) => [await setting(db), await setting(db, 'role')];
    const [a, b] = [{ 'app.tenant': "a'\\" }, { 'app.tenant': 'b', role }];
    const seen = await Promise.all([a, b, undefined].map((each) => tenants.run(each, who, orm)));
    expect(seen).toEqual([
      ["a'\\", 'none'],
      ['b', role],
      [null, 'none'],
    ]);

    await tenants.run(b, transact, async (db) => {
      await who(db);
      const apart = await tenants.run(a, transact, who, { propagation: 'requiresNew' });
      expect([apart, await who(db)]).toEqual([seen[0], seen[1]]);
    });
    await expect(tenants.run({ role: 'missing' }, who, orm)).rejects.toMatchObject({
      code: '22023',
    });
    expect(await who(orm)).toEqual([null, 'none']);
  });

  it.each([
    ["SET LOCAL app.tenant = 'a'", []],
    ["SELECT set_config('app.tenant', $1, TRUE)", ['a']],
    ['SELECT set_config($1, $2, $3)', ['app.tenant', 'a', true]],
  ])('ends a local setting with its transaction: %s', async (text, values) => {
    const { orm, transact, pool } = await start();
    await transact(async (db) => {
      await db.query(text, values);
      expect(await pool.use(setting)).toBeNull();
      expect(await setting(db)).toBe('a');
    });
    expect(await setting(orm)).toBeNull();
    await orm.query(text, values);
    expect(await setting(orm)).toBeNull();
  });

  it('refuses a local setting whose name it cannot read, which would reach other callers', async () => {
    const { orm } = await start();
    const text = "SELECT set_config('app.' || 'tenant', 'a', true)";
    await expect(orm.query(text)).rejects.toMatchObject(refused);
  });

  it("keeps a lease's own SET of a setting that others make locally", async () => {
    const { orm, run } = await start();
    await orm.query("SET LOCAL app.tenant = 'a'");
    expect(await run((db) => db.query("SET app.tenant = 'b'").then(() => setting(db)))).toBe('b');
  });

  it("keeps what a drop-in's connect listener sets", async () => {
    const { orm, transact } = await start();
    orm.on('connect', (client) => void client.query("SET TIME ZONE 'Asia/Tokyo'"));
    await transact((db) => db.query("SET LOCAL TIME ZONE 'UTC'"));
    expect(await setting(orm, 'timezone')).toBe('Asia/Tokyo');
  });

  it('runs DDL, COPY and a script with its own transactions, and rolls them back', async () => {
    const { orm, pool, sandbox } = await start();
    const at = (id) => `INSERT INTO ${table} VALUES (${id})`;
    await orm.query(`CREATE TABLE ${schema}.made (id int)`);
    await withClient(orm, (client) =>
      pipeline(Readable.from(['1\n']), client.query(copyFrom(`COPY ${table} (id) FROM STDIN`))),
    );
    const results = await orm.query(`BEGIN; ${at(2)}; COMMIT; BEGIN; ${at(3)}; ROLLBACK`);
    expect(results).toHaveLength(6);
    const failing = pool.use((db) => db.query(`BEGIN; ${at(4)}; ${at(4)}; COMMIT`));
    await expect(failing).rejects.toMatchObject({ code: '23505' });
    expect(await ids(orm)).toEqual([1, 2]);
    await sandbox.close();
    await expect(orm.query(`TABLE ${schema}.made`)).rejects.toMatchObject({ code: '42P01' });
  });

  it('refuses what would end the real transaction', async () => {
    const { orm, pool } = await start();
    await insert(orm, 1);
    await pool.use(async (db) => {
      await expect(db.query("PREPARE TRANSACTION 'x'")).rejects.toMatchObject(refused);
      const sent = new Promise((resolve) => db.query(new pg.Query('COMMIT', resolve)));
      expect(await sent).toMatchObject(refused);
      await expect(db.query('DO $$ BEGIN COMMIT; END $$')).rejects.toMatchObject({ code: '2D000' });
    });
    expect(await ids(orm)).toEqual([1]);
  });

  it('stores nothing even if a COMMIT gets past it', async () => {
    const { orm, sandbox } = await start();
    await insert(orm, 1);
    const hidden = `CREATE FUNCTION ${schema}.f() RETURNS int BEGIN ATOMIC SELECT 1; END; COMMIT`;
    await expect(orm.query(hidden)).rejects.toThrow(/a test sandbox cannot be committed/);
    await expect(insert(orm, 2)).rejects.toMatchObject(ended);
    await expect(sandbox.close()).rejects.toMatchObject(ended);
  });
});

describeWithServer('MYSQL_URL', 'a sandbox on MySQL', (url) => {
  const { server, start, open } = useSandboxes(mysql, url);
  const { insert, ids, table, schema } = server;
  beforeAll(() => server.admin.query(`CREATE PROCEDURE ${schema}.commits() COMMIT`));

  it('refuses what would commit, and goes on', async () => {
    const { orm, pool } = await start();
    await insert(orm, 1);
    const texts = [
      `CREATE TABLE ${schema}.made (id int)`,
      `/* reset */ TRUNCATE ${table}`,
      `LOCK TABLES ${table} WRITE`,
      'SET autocommit = 0',
      "XA END 'x'",
    ];
    await pool.use(async (db) => {
      for (const text of texts) await expect(db.query(text)).rejects.toMatchObject(refused);
      await expect(db.execute('COMMIT')).rejects.toMatchObject(refused);
      await expect(db.changeUser({})).rejects.toMatchObject(refused);
      await expect(db.query(`CALL ${schema}.commits()`)).rejects.toMatchObject({ errno: 1399 });
    });
    expect(await ids(orm)).toEqual([1]);
  });

  it('runs execute() and a prepared statement, which ends with its sandbox', async () => {
    const { orm, pool, sandbox } = await start();
    const text = `INSERT INTO ${table} (id) VALUES (?)`;
    await orm.execute(text, [1]);
    await expect(orm.execute('SELEC ?', [1])).rejects.toMatchObject({ code: 'ER_PARSE_ERROR' });
    const prepared = await pool.use(async (db) => {
      await db.ping();
      const statement = await db.prepare(text);
      await db.beginTransaction();
      await statement.execute([2]);
      await db.rollback();
      await statement.execute([3]);
      return statement;
    });
    expect(await ids(orm)).toEqual([1, 3]);
    await sandbox.close();
    await expect(prepared.execute([4])).rejects.toMatchObject(ended);
  });

  it('leaves no temporary table for the next test', async () => {
    const { orm, pool, sandbox } = await start();
    await orm.query(`CREATE TEMPORARY TABLE ${schema}.scratch (id int)`);
    await sandbox.close();
    await open(pool);
    await expect(orm.query(`SELECT * FROM ${schema}.scratch`)).rejects.toMatchObject({
      errno: 1146,
    });
  });

  it('ends at a deadlock, with which the server rolls everything back', async () => {
    const { orm, sandbox } = await start();
    const rival = await mysql.connect(url);
    const holding = gate();
    await insert(orm, 1);
    // The server gives up the transaction that has written less.
    const rivalry = ormTransaction(
      { connect: () => Object.assign(rival, { release: ignore }) },
      async () => {
        for (const id of [2, 3, 4, 5, 6]) await insert(rival, id);
        holding.open();
        await insert(rival, 1);
        throw new Error('undo');
      },
    ).catch(ignore);
    await holding.opened;
    await expect(insert(orm, 2)).rejects.toMatchObject({ code: 'ER_LOCK_DEADLOCK' });
    await expect(insert(orm, 7)).rejects.toMatchObject(ended);
    await expect(sandbox.close()).rejects.toMatchObject({ ...ended, cause: { errno: 1213 } });
    await rivalry.then(() => rival.end());
  });
});
