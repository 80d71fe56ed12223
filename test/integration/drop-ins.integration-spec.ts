import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { promisify } from 'node:util';
import { describe, expect, it } from '@jest/globals';
import mysql2 from 'mysql2';
import { createMysqlDriver, createMysqlPool } from 'nestjs-pool/mysql';
import { createPgDriver, createPgPool } from 'nestjs-pool/postgres';
import pg from 'pg';
import copyStreams from 'pg-copy-streams';
import Cursor from 'pg-cursor';
import QueryStream from 'pg-query-stream';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { mysql, postgres, useDatabase } from './postgres-mysql.fixture.js';
import { dropInFor, ormTransaction, useApps } from './sql-app.fixture.js';

const failure = new Error('bad row');
const tenant = new AsyncLocalStorage<string>();
const all = async (stream: AsyncIterable<unknown>) => {
  const items: any[] = [];
  for await (const item of stream) items.push(item);
  return items;
};

for (const driver of [postgres, mysql]) {
  describeWithServer(driver.variable, `a drop-in pool on ${driver.name}`, (url) => {
    const server = useDatabase(driver, url);
    const start = useApps(driver, () => url);

    it('holds a connection for one statement, or from connect() to release()', async () => {
      const pool = server.pool({ config: { maxTotal: 2 } });
      const orm = dropInFor(driver, pool);
      await server.insert(orm, 1);
      await until(() => expect(pool.stats().numActive).toBe(0));
      const [one, other] = [await orm.connect(), await orm.connect()];
      expect(await server.sessionId(one)).not.toBe(await server.sessionId(other));
      one.release();
      await expect(server.insert(one, 2)).rejects.toMatchObject({ code: 'LEASE_ENDED' });
      other.release();
      expect(await server.ids()).toEqual([1]);
    });

    it('names a holder after its statement, without its values, or after its call', async () => {
      const { orm, pool, run } = await start({ config: { maxTotal: 2 } });
      const client = await orm.connect();
      await client.query(`SELECT id FROM ${server.table} WHERE 'from secret' = ''`);
      await client
        .query("SELECT 'from secret'")
        .then(() => expect(pool.holders()[0].holder).toMatch(/Pool: SELECT$/));
      await server.insert(client, 1);
      expect(pool.holders()[0].holder).toMatch(new RegExp(`Pool: INSERT INTO ${server.table}$`));
      client.release();
      await run(
        async () => {
          const clients = [await orm.connect(), await orm.connect()];
          expect(pool.holders().map(({ holder }) => holder)).toEqual(['import', 'import']);
          clients.forEach((each) => each.release());
        },
        { holder: 'import' },
      );
    });

    it('reclaims a client that is never released, and rolls it back', async () => {
      const pool = server.pool({
        abandoned: {
          removeAbandonedOnMaintenance: true,
          removeAbandonedTimeout: '1h',
          logWriter: { write() {} },
        },
      });
      const orm = dropInFor(driver, pool);
      const client = await orm.connect();
      await client.query('BEGIN');
      await server.insert(client, 1);
      await pool.revoke(pool.holders()[0].id);
      await expect(client.query('COMMIT')).rejects.toMatchObject({ code: 'LEASE_ENDED' });
      await client.query('ROLLBACK');
      expect(await server.ids(orm)).toEqual([]);
      await orm.end();
      client.release();
    });

    it('rolls back what a released client left open, and sends what it left waiting', async () => {
      const orm = dropInFor(driver, server.pool());
      const careless = await orm.connect();
      await careless.query('BEGIN');
      await server.insert(careless, 1);
      careless.release();
      const hasty = await orm.connect();
      const sent = [hasty.query('BEGIN'), server.insert(hasty, 2), hasty.query('COMMIT')];
      hasty.release();
      await Promise.all(sent);
      expect(await server.ids(orm)).toEqual([2]);
    });

    it("takes its caller's lease, so that a full pool cannot deadlock on its ORM", async () => {
      const { run, orm, pool } = await start({ config: { maxTotal: 2 } });
      const request = (first: number) =>
        run(async (db) => {
          expect(await server.sessionId(orm)).toBe(await server.sessionId(db));
          const save = (id) => ormTransaction(orm, (client) => server.insert(client, id));
          await Promise.all([save(first), save(first + 1), server.insert(orm, first + 2)]);
        });
      await Promise.all([request(1), request(4), request(7)]);
      expect(await server.ids()).toHaveLength(9);
      expect(pool.stats().numWaiters).toBe(0);
    });

    it('refuses, inside a transaction, a client that was checked out before it', async () => {
      const { orm, transact } = await start({ config: { maxTotal: 2 } });
      const client = await orm.connect();
      await client.query('BEGIN');
      await server.insert(client, 1);
      await expect(transact(() => server.insert(client, 2))).rejects.toMatchObject({
        code: 'TRANSACTION_ABORTED',
        message: expect.stringContaining('obtained outside it'),
      });
      await client.query('COMMIT');
      client.release();
      expect(await server.ids()).toEqual([1]);
    });

    it('asks its options in the context of each borrower', async () => {
      const pool = server.keyedPool(() => url);
      const option = () => tenant.getStore();
      const orm = dropInFor(driver, pool, { key: option, group: option });
      const client = await tenant.run('a', () => orm.connect());
      expect(pool.holders()).toMatchObject([{ key: 'a', group: 'a' }]);
      client.release();
      await expect(orm.query('SELECT 1')).rejects.toMatchObject({ code: 'POOL_KEY_REQUIRED' });
    });

    it('fails at its own maxWaitMillis, and refuses options that it does not have', async () => {
      const pool = server.pool();
      const lease = await pool.borrow();
      const hasty = dropInFor(driver, pool, { maxWaitMillis: () => '20ms' });
      await expect(hasty.query('SELECT 1')).rejects.toMatchObject({ code: 'POOL_TIMEOUT' });
      await lease.release();
      expect(() => dropInFor(driver, pool, { prioriti: 1 })).toThrow('Did you mean priority');
      expect(() => dropInFor(driver, pool, { key: 'a' })).toThrow('not keyed');
      expect(() => dropInFor(driver, 'db')).toThrow('needs the pool itself');
    });

    it('waits at end() for its clients, and leaves the pool open', async () => {
      const pool = server.pool();
      const orm = dropInFor(driver, pool);
      const client = await orm.connect();
      let hasEnded = false;
      const ended = orm.end().then(() => (hasEnded = true));
      await expect(orm.query('SELECT 1')).rejects.toThrow(/after calling end|Pool is closed/);
      await server.insert(client, 1);
      expect(hasEnded).toBe(false);
      client.release();
      await ended;
      expect(await pool.use(server.ids)).toEqual([1]);
    });
  });
}

describeWithServer('DATABASE_URL', 'createPgPool', (url) => {
  const server = useDatabase(postgres, url);
  const start = useApps(postgres, () => url);
  const SERIES = 'SELECT generate_series(1, 1000) AS n';

  it('is a pg.Pool with pg clients, counts and events', async () => {
    const orm = createPgPool(server.pool());
    const events: string[] = [];
    for (const name of ['connect', 'acquire', 'release', 'remove'] as const)
      orm.on(name, () => events.push(name));
    const client = await orm.connect();
    const waiting = orm.query('SELECT 1');
    expect([orm instanceof pg.Pool, client instanceof pg.Client]).toEqual([true, true]);
    expect([orm.totalCount, orm.idleCount, orm.waitingCount, orm.options.max]).toEqual([
      1, 0, 1, 1,
    ]);
    const id = await server.sessionId(client);
    client.release(true);
    expect(() => client.release()).toThrow('already been released');
    await waiting;
    expect(await server.isAlive(id)).toBe(false);
    expect(events).toEqual([
      'connect',
      'acquire',
      'release',
      'remove',
      'connect',
      'acquire',
      'release',
    ]);
    await orm.end();
    await expect(orm.end()).rejects.toThrow('more than once');
  });

  it('lets Knex release a client twice', async () => {
    const pool = server.pool();
    const client = Object.assign(await createPgPool(pool).connect(), { __knexUid: 'one' });
    client.release();
    const next = await pool.borrow();
    client.release();
    expect(pool.stats().numActive).toBe(1);
    await next.release();
  });

  it('tells of an idle client that dies, and needs no listener for that', async () => {
    const pool = server.pool();
    const [heard, deaf] = [createPgPool(pool), createPgPool(pool)];
    const died = once(heard, 'error');
    await server.kill(await server.sessionId(deaf));
    expect((await died)[0].code).toBe('57P01');
  });

  it("keeps what a connect listener sets, even if the connection's first transaction fails", async () => {
    const { orm, transact } = await start();
    orm.on('connect', (client) => void client.query("SET application_name = 'shop'"));
    await transact(() => orm.query('SELECT 1/0')).catch(() => {});
    expect((await orm.query('SHOW application_name')).rows).toEqual([{ application_name: 'shop' }]);
  });

  it("calls back in the caller's context, and so inside its transaction", async () => {
    const { orm, transact } = await start();
    const insert = (id) => `INSERT INTO ${server.table} (id) VALUES (${id})`;
    const work = () =>
      new Promise((_, reject) =>
        orm.query(insert(1), () =>
          orm.connect((_error, client, release) =>
            client.query({
              text: insert(2),
              callback: () => orm.query(insert(3), [], () => (release(), reject(failure))),
            }),
          ),
        ),
      );
    await expect(transact(work)).rejects.toBe(failure);
    expect(await server.ids()).toEqual([]);
  });

  it("keeps an ORM's type parsers and properties from other users of the connection", async () => {
    const pool = server.pool();
    const types = { getTypeParser: () => (text) => `parsed ${text}` };
    const driver = createPgDriver(pool);
    const orm = new driver.Pool({ types, host: 'ignored' });
    const client: any = await orm.connect();
    client.uuid = 'mine';
    expect((await client.query('SELECT 1 AS n')).rows).toEqual([{ n: 'parsed 1' }]);
    expect(await client.query(new Cursor('SELECT 2 AS n')).read(5)).toEqual([{ n: 'parsed 2' }]);
    client.release();
    expect(client.uuid).toBe('mine');
    expect(await pool.use(async (db) => [db.uuid, (await db.query('SELECT 1 AS n')).rows])).toEqual(
      [undefined, [{ n: 1 }]],
    );
    expect(driver.defaults).toBe(pg.defaults);
  });

  it('streams rows out and in, inside a transaction too', async () => {
    const { orm, transact } = await start();
    const work = async () => {
      const client = await orm.connect();
      expect(await all(client.query(new QueryStream(SERIES)))).toHaveLength(1000);
      await pipeline(
        Readable.from(['1\n2\n']),
        client.query(copyStreams.from(`COPY ${server.table} (id) FROM STDIN`)),
      );
      expect(
        (await all(client.query(copyStreams.to(`COPY ${server.table} (id) TO STDOUT`)))).join(''),
      ).toBe('1\n2\n');
      await client.query(`DELETE FROM ${server.table}`);
      client.release();
    };
    await work();
    await transact(work);
  });

  it('rejects a COMMIT that the server turned into a rollback', async () => {
    const orm = createPgPool(server.pool());
    const work = (client) =>
      server.insert(client, 1).then(() => client.query('SELECT 1/0').catch(() => {}));
    await expect(ormTransaction(orm, work)).rejects.toMatchObject({
      code: 'TRANSACTION_ABORTED',
      cause: { code: '22012' },
    });
  });

  it("gives a statement's error a stack that leads to its caller", async () => {
    const orm = createPgPool(server.pool());
    async function findOrders(db) {
      await db.query('SELECT 1/0');
    }
    const stackOf = (db) => findOrders(db).catch((error) => error.stack);
    expect(await stackOf(orm)).toContain('findOrders');
    expect(await ormTransaction(orm, stackOf).catch((error) => error.cause.stack)).toContain(
      'findOrders',
    );
  });

  it('passes on a script with transactions of its own', async () => {
    const client = await createPgPool(server.pool()).connect();
    await ormTransaction(
      { connect: () => ({ query: (sql) => client.query(sql), release() {} }) },
      () => {},
    );
    await client.query(`BEGIN; INSERT INTO ${server.table} (id) VALUES (1)`);
    await client.query('ROLLBACK');
    await server.insert(client, 2);
    client.release();
    expect(await server.ids()).toEqual([2]);
  });

  describe('the BEGIN that goes with the first statement', () => {
    it.each([
      ['text', () => ['SELECT 1 AS n']],
      ['values', () => ['SELECT $1::int AS n', [1]]],
      ['a name', () => [{ name: 'one', text: 'SELECT 1 AS n' }]],
    ])('opens the transaction, and leaves the answer to %s as it is', async (_form, args) => {
      const { transact } = await start();
      const work = async (db) => {
        expect(await db.query(...args())).toMatchObject({
          command: 'SELECT',
          rowCount: 1,
          rows: [{ n: 1 }],
        });
        return (await db.query('SHOW transaction_isolation')).rows[0].transaction_isolation;
      };
      expect(await transact(work, { isolation: 'serializable' })).toBe('serializable');
    });

    it('commits nothing after a syntax error that stopped it, and reports the right position', async () => {
      const { transact } = await start();
      const work = async (db) => {
        const [first] = await Promise.allSettled([
          db.query('SELECT FROM FROM'),
          server.insert(db, 1),
        ]);
        expect(first).toMatchObject({ reason: { code: '42601', position: '13' } });
      };
      await expect(transact(work)).rejects.toMatchObject({ code: 'TRANSACTION_ABORTED' });
      expect(await server.ids()).toEqual([]);
    });
  });

  describe('a cursor', () => {
    it.each([
      [
        'pg-cursor',
        (db) => db.query(new Cursor(`SELECT * FROM ${server.table} FOR UPDATE`)).read(1),
      ],
      [
        'a stream',
        (db) => once(db.query(new QueryStream(SERIES, [], { batchSize: 1 })), 'readable'),
      ],
      [
        'COPY',
        (db) =>
          void db.query(copyStreams.from(`COPY ${server.table} (id) FROM STDIN`)).write('7\n'),
      ],
    ])('does not hold up a rollback: %s', async (_kind, open) => {
      const { run } = await start();
      const work = async (db) => {
        for (const id of [1, 2, 3]) await server.insert(db, id);
        await open(db);
        throw failure;
      };
      await expect(run((db) => postgres.transaction(db, work))).rejects.toBe(failure);
      expect(await run(server.ids)).toEqual([]);
    });

    it('fails a transaction that returns it unread', async () => {
      const { run, transact } = await start();
      const work = (db) => db.query(new QueryStream(SERIES));
      await expect(run((db) => postgres.transaction(db, work))).rejects.toThrow(
        'returned a stream',
      );
      await expect(transact(work)).rejects.toThrow('returned a stream');
      expect(await run(server.ids)).toEqual([]);
    });

    it('keeps a query on its lease waiting for a bounded time', async () => {
      const { run } = await start({ config: { initialSize: 1 } });
      const work = async (db) => {
        const cursor = db.query(new Cursor(SERIES));
        await cursor.read(1);
        await expect(db.query('SELECT 1')).rejects.toThrow('behind a cursor or stream');
        await cursor.close();
        await db.query('SELECT 1');
      };
      await run(() => {});
      await run(work, { maxWaitMillis: 200 });
    });
  });
});

describeWithServer('MYSQL_URL', 'createMysqlPool', (url) => {
  const server = useDatabase(mysql, url);
  const start = useApps(mysql, () => url);
  const DIGITS = '(SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5)';
  const MANY = `SELECT REPEAT('x', 1000) FROM ${'abcde'
    .split('')
    .map((name) => `${DIGITS} ${name}`)
    .join()}`;

  it('is a mysql2 pool with callbacks, emitters, prepared statements and events', async () => {
    const orm = createMysqlPool(server.pool());
    const events: string[] = [];
    for (const name of ['connection', 'acquire', 'release'])
      orm.on(name as 'acquire', () => events.push(name));
    expect(orm).toBeInstanceOf((mysql2 as any).Pool);
    expect(await promisify(orm.query.bind(orm) as any)('SELECT ? AS n', [1])).toEqual([{ n: 1 }]);
    expect(events).toEqual(['connection', 'acquire', 'release']);
    expect((await orm.promise().execute('SELECT ? AS n', ['a']))[0]).toEqual([{ n: 'a' }]);
    await expect(orm.promise().execute('SELECT FROM', [])).rejects.toMatchObject({ errno: 1064 });
    expect(await all(orm.query(MANY).stream())).toHaveLength(3125);

    const connection = await orm.promise().getConnection();
    const statement = await connection.prepare('SELECT ? AS n');
    expect((await statement.execute(['b']))[0]).toEqual([{ n: 'b' }]);
    await connection.beginTransaction();
    await server.insert(connection, 1);
    await connection.commit();
    const { threadId } = connection;
    connection.destroy();
    expect(await server.sessionId(orm.promise())).not.toBe(threadId);
    expect(await server.ids()).toEqual([1]);
  });

  it("applies an ORM's settings for values to its own statements alone", async () => {
    const pool = server.pool({ source: { uri: url, namedPlaceholders: true } });
    const config = {
      supportBigNumbers: true,
      bigNumberStrings: true,
      stringifyObjects: true,
      timezone: '+05:00',
    };
    const orm = createMysqlDriver(pool)
      .createPool({ ...config, host: 'ignored' })
      .promise();
    const sql = 'SELECT 9007199254740993 AS big, ? AS object, ? AS date';
    const expected = [
      { big: '9007199254740993', object: '[object Object]', date: '1970-01-01 05:00:00.000' },
    ];
    expect((await orm.query(sql, [{ a: 1 }, new Date(0)]))[0]).toEqual(expected);
    const connection = await orm.getConnection();
    expect((await connection.query(sql, [{ a: 1 }, new Date(0)]))[0]).toEqual(expected);
    connection.release();
    const plain = createMysqlPool(pool).promise();
    expect(
      (await plain.query('SELECT 9007199254740993 AS big, :n AS n', { n: 1 } as any))[0],
    ).toEqual([{ big: 2 ** 53, n: 1 }]);
  });

  it('refuses, in a transaction, a statement for which the server would commit', async () => {
    const { transact } = await start();
    const work = async (db) => {
      await server.insert(db, 1);
      await db.query(`CREATE TEMPORARY TABLE ${server.schema}.scratch (id int)`);
      await db.query(`/* tidy */ TRUNCATE ${server.schema}.scratch`);
    };
    await expect(transact(work)).rejects.toThrow('would commit it halfway');
    expect(await server.ids()).toEqual([]);
  });

  it('survives a stream that a failing transaction opened and never listened to', async () => {
    const { transact, run } = await start();
    let rows;
    const work = async (db) => {
      await server.insert(db, 1);
      rows = db.connection.query(MANY).stream();
      throw failure;
    };
    await expect(transact(work)).rejects.toBe(failure);
    expect(rows.listenerCount('error')).toBeGreaterThan(0);
    expect(await run(server.ids)).toEqual([]);
  });

  it('does not let a stream that nobody reads hold up a rollback', async () => {
    const { transact, run } = await start();
    const work = async (db) => {
      await server.insert(db, 1);
      await once(
        db.connection
          .query(MANY)
          .stream({ highWaterMark: 1 })
          .on('error', () => {}),
        'readable',
      );
      throw failure;
    };
    await expect(transact(work)).rejects.toBe(failure);
    expect(await run(server.ids)).toEqual([]);
  });

  it('tells a query that has no callback of a lost connection', async () => {
    const orm = createMysqlPool(server.pool());
    await orm.promise().query('SELECT 1');
    const failed = once(orm.query('SELECT SLEEP(2)'), 'error');
    setTimeout(() => server.proxy.cut(), 20);
    expect((await failed)[0]).toBeInstanceOf(Object);
    await orm.promise().end();
  });
});
