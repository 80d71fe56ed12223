import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { expect, it } from '@jest/globals';
import { createMysqlPool } from 'nestjs-pool/mysql';
import { createPgDriver, createPgPool } from 'nestjs-pool/postgres';
import pg from 'pg';
import Cursor from 'pg-cursor';
import { mysql, postgres, useDatabase } from '../integration/postgres-mysql.fixture.js';
import { dropInFor, ormTransaction, useApps } from '../integration/sql-app.fixture.js';
import { fail, failure, withClient } from '../sql/sql.fixture.js';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';

describeWithServer('DATABASE_URL', "createPgPool's hooks and listeners", (url) => {
  const server = useDatabase(postgres, url);
  const start = useApps(postgres, () => url);
  const show = async (db, name) =>
    (await db.query('SELECT current_setting($1, true) AS value', [name])).rows[0].value;
  const poolWith = (pool, config) => new (createPgDriver(pool).Pool)(config);

  it.each([
    { resetQuery: 'DISCARD ALL' },
    { resetQuery: 'RESET ALL' },
    { resetQuery: 'DISCARD ALL', poolPreparedStatements: true },
  ])('keeps what they set through %j', async (options) => {
    const pool = server.pool({ options });
    const calls: string[] = [];
    const orm = poolWith(pool, {
      onConnect: (client) => (calls.push('onConnect'), client.query("SELECT 1; SET app.a = 'a'")),
      verify: (client, done) => (calls.push('verify'), client.query("SET app.c = 'c'", done)),
    });
    orm.on('connect', async (client) => {
      calls.push('connect');
      await client.query('SELECT 1/0').catch(() => {});
      await client.query('CREATE TEMP TABLE scratch (n int)');
      await client.query("SELECT set_config('app.b', $1, false)", ['b']);
    });
    for (let loan = 0; loan < 3; loan++) {
      const names = ['app.a', 'app.b', 'app.c'];
      expect(await Promise.all(names.map((name) => show(orm, name)))).toEqual(['a', 'b', 'c']);
      await orm.query("SELECT set_config('app.a', 'spoilt', false), count(*) FROM scratch");
    }
    expect(calls).toEqual(['onConnect', 'connect', 'verify']);
    expect(pool.stats().createdCount).toBe(1);
  });

  it("keeps what they set through changes of tenant, and a borrower's own SET", async () => {
    const tenant = new AsyncLocalStorage<Record<string, string>>();
    const orm = createPgPool(server.pool({ options: { session: () => tenant.getStore() } }));
    orm.on('connect', (client) => void client.query("SET app.zone = 'home'"));
    expect(await tenant.run({ 'app.zone': 'away' }, () => show(orm, 'app.zone'))).toBe('away');
    expect(await show(orm, 'app.zone')).toBe('home');
    await orm.query("SET app.zone = 'stray'");
    expect(await tenant.run({ 'app.id': '1' }, () => show(orm, 'app.zone'))).toBe('home');
  });

  it("does not make Node warn of a leak, however many drop-ins listen for 'error'", async () => {
    const pool = server.pool();
    const orms = Array.from({ length: 12 }, () => createPgPool(pool).on('error', () => {}));
    await orms[0].query('SELECT 1');
    expect(await pool.use((client: any) => client.getMaxListeners())).toBe(0);
  });

  it('replaces a connection that cannot be set up again, and says why', async () => {
    const pool = server.pool({ options: { resetQuery: 'RESET ALL' } });
    const errors: unknown[] = [];
    pool.on('factoryError', ({ error }) => void errors.push(error));
    const onConnect = (client) => client.query("SET app.a = 'a'; CREATE TEMP TABLE scratch ()");
    const orm = poolWith(pool, { onConnect });
    expect([await show(orm, 'app.a'), await show(orm, 'app.a')]).toEqual(['a', 'a']);
    expect(errors[0]).toMatchObject({
      message: expect.stringContaining('connect hook'),
      cause: { code: '42P07' },
    });
  });

  it("keeps an async listener's statements out of the first borrower's transaction", async () => {
    const { orm, transact } = await start();
    orm.on('connect', async (client) => {
      await client.query('SELECT 1');
      await client.query("SET app.a = 'a'");
    });
    await expect(transact(() => orm.query('SELECT 1').then(fail))).rejects.toBe(failure);
    expect(await show(orm, 'app.a')).toBe('a');
  });

  it.each([
    ['onConnect', fail],
    ['verify', (_client, done) => done(failure)],
  ])('fails the borrow and drops the connection when %s fails', async (name, hook) => {
    const orm = poolWith(server.pool(), { [name]: hook });
    await expect(orm.query('SELECT 1')).rejects.toBe(failure);
    expect(orm.totalCount).toBe(0);
  });

  it.each(['connect', 'acquire'])("calls a %s listener's wrapper of query()", async (event) => {
    const { pool, transact } = await start();
    const orm = createPgPool(pool, { types: { getTypeParser: () => (text) => `<${text}>` } });
    const seen: unknown[] = [];
    orm.on(event as 'connect', (client: any) => {
      const { query } = client;
      client.query = (...args) => (seen.push(args[0]), query.apply(client, args));
    });
    expect((await orm.query('SELECT 1 AS n')).rows).toEqual([{ n: '<1>' }]);
    const insert = () => withClient(orm, (client) => server.insert(client, 1).then(fail));
    await expect(transact(insert)).rejects.toBe(failure);
    expect(seen).toEqual(['SELECT 1 AS n', expect.stringMatching(/^INSERT/)]);
    expect(await server.ids()).toEqual([]);

    const released = await withClient(orm, (client) => client);
    await expect(server.insert(released, 2)).rejects.toMatchObject({ code: 'LEASE_ENDED' });
  });

  it("rolls back under a wrapper that calls pg's prototype", async () => {
    const { orm, transact } = await start();
    let calls = 0;
    orm.on('connect', (client) => {
      client.query = (...args) => (calls++, (pg.Client.prototype as any).query.apply(client, args));
    });
    const work = async () => {
      await server.insert(orm, 1);
      await ormTransaction(orm, (client) => server.insert(client, 2));
      throw failure;
    };
    await expect(transact(work)).rejects.toBe(failure);
    expect(await server.ids()).toEqual([]);
    expect(calls).toBeGreaterThanOrEqual(2);
  });

  it('gives the connection back when a release listener throws', async () => {
    const orm = createPgPool(server.pool()).once('release', () => {
      throw failure;
    });
    const client = await orm.connect();
    expect(() => client.release()).toThrow(failure);
    expect(orm.idleCount).toBe(1);
  });

  it("lets a dead client's listener read it and listen on", async () => {
    const client: any = await createPgPool(server.pool()).connect();
    const ended = new Promise((resolve) =>
      client.once('error', () => client.on('end', () => resolve(client.connectionParameters.user))),
    );
    await server.kill(client.processID);
    expect(await ended).toBe(client.user);
  });

  it('tells late listeners of a connection that was idle already', async () => {
    const pool = server.pool();
    await pool.addObject();
    const orm = createPgPool(pool);
    const [failed, removed] = [once(orm, 'error'), new Promise((done) => orm.on('remove', done))];
    await server.proxy.close();
    const [error, client] = await failed;
    expect([error.client === client, (await removed) === client]).toEqual([true, true]);
    expect(Object.keys(error)).not.toContain('client');
  });

  it.each([false, true])('counts a connection that is opening (keyed: %s)', async (isKeyed) => {
    const pool = isKeyed ? server.keyedPool(() => url) : server.pool();
    if (isKeyed) pool.reconfigure({ maxTotalPerKey: 1 });
    const own = new pg.Pool({ connectionString: url, max: 1 });
    for (const orm of [own, createPgPool(pool, { key: isKeyed ? 'a' : undefined })]) {
      const counts: number[][] = [];
      const queries = [1, 2, 3].map(() => {
        const query = orm.query('SELECT 1');
        counts.push([orm.totalCount, orm.idleCount, orm.waitingCount]);
        return query;
      });
      await Promise.all(queries).finally(() => orm.end());
      expect(counts).toEqual([0, 1, 2].map((waiting) => [1, 0, waiting]));
    }
  });

  it("puts a client's setTypeParser() before `types`", async () => {
    const orm = createPgPool(server.pool(), { types: { getTypeParser: () => () => 'pool' } });
    orm.on('connect', (client) => client.setTypeParser(pg.types.builtins.INT4, () => 'client'));
    const sql = "SELECT 1 AS n, 'a' AS s";
    const rows = [{ n: 'client', s: 'pool' }];
    expect((await orm.query(sql)).rows).toEqual(rows);
    await withClient(orm, async (client) => {
      expect(await client.query(new Cursor(sql)).read(5)).toEqual(rows);
      expect([23, 25].map((oid) => client.getTypeParser(oid)(''))).toEqual(['client', 'pool']);
    });
  });
});

describeWithServer('MYSQL_URL', "createMysqlPool's listeners", (url) => {
  const server = useDatabase(mysql, url);
  const start = useApps(mysql, () => url);

  it.each([{ resetSession: true }, { resetQuery: 'SET @a = NULL, @b = NULL, @c = NULL' }])(
    'keeps what they set through %j',
    async (options) => {
      const pool = server.pool({ options });
      let calls = 0;
      const orm = createMysqlPool(pool).on('connection', (connection) => {
        calls++;
        connection.query('SET @a = ?', ['a?']);
        connection.execute('SELECT FROM', [], () => {});
        connection.query('CREATE TEMPORARY TABLE scratch (n int)', () =>
          connection.execute('SET @b = ?', ['b'], () => connection.query("SET @c = ':c'")),
        );
      });
      for (let loan = 0; loan < 3; loan++) {
        const sql = 'SELECT @a AS a, @b AS b, @c AS c, COUNT(*) AS n FROM scratch';
        expect(await mysql.rows(orm.promise(), sql)).toEqual([{ a: 'a?', b: 'b', c: ':c', n: 0 }]);
      }
      expect([calls, pool.stats().createdCount]).toEqual([1, 1]);
    },
  );

  it('emits enqueue only for a caller that waits', async () => {
    const { orm, transact } = await start();
    let count = 0;
    orm.on('enqueue', () => count++);
    await transact(() => orm.query('SELECT 1'));
    expect(count).toBe(0);
    await Promise.all([orm.query('SELECT 1'), orm.query('SELECT 2')]);
    expect([count, orm.pool.config.connectionLimit]).toEqual([1, 1]);
  });

  it("fails a dead connection's commands through their callbacks", async () => {
    const { connection } = await dropInFor(mysql, server.pool()).connect();
    let outcome;
    connection.on('error', () => connection.ping((error) => (outcome = error)));
    await server.kill(connection.threadId);
    await until(() => expect(outcome).toMatchObject({ code: 'LEASE_ENDED' }));
  });
});
