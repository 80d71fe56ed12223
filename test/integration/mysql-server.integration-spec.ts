import { afterAll, afterEach, beforeAll, expect, it } from '@jest/globals';
import mysql2 from 'mysql2/promise';
import { GenericObjectPool } from 'nestjs-pool/core';
import { mysqlFactory } from 'nestjs-pool/mysql';
import { identifySession, killSession } from '../../lib/drivers/mysql/kill-session.js';
import { describeWithServer } from '../support/servers.js';
import { ThrowawayMysql } from '../support/throwaway-mysql.js';
import { until } from '../support/until.js';
import { mysql } from './postgres-mysql.fixture.js';

// These start a server of their own, with the programs that came with that one.
describeWithServer('MYSQL_URL', 'a MySQL server that changes', () => {
  let server: ThrowawayMysql;
  const pools: GenericObjectPool<any>[] = [];

  function poolOn(settings = {}, config = {}, options = {}) {
    const port = Number(new URL(server.url).port);
    const user = { user: 'app', password: 'first', database: 'test' };
    // MySQL 8 takes a password only over TLS, unless the client has its public key.
    const source = { host: 'localhost', port, ssl: { ca: server.ca }, ...user, ...settings };
    pools.push(new GenericObjectPool(mysqlFactory(source, options), { maxTotal: 1, ...config }));
    return pools.at(-1)!;
  }
  const write = (pool) =>
    pool.use((db) =>
      db.query("INSERT INTO items VALUES ('a')").then(
        () => 'written',
        (error) => error.errno,
      ),
    );
  const threadOf = (db) => db.threadId;
  const count = async (sql: string) => (await server.query(sql)).length;

  beforeAll(async () => {
    server = await ThrowawayMysql.start();
    await server.query('CREATE TABLE test.items (name text) CHARACTER SET utf8mb4');
    for (const user of ['app', 'rotating']) {
      await server.query(`CREATE USER ${user}@localhost IDENTIFIED BY 'first' REQUIRE SSL`);
      await server.query(`GRANT ALL ON test.* TO ${user}@localhost`);
    }
  }, 180_000);
  afterEach(async () => {
    await Promise.all(pools.splice(0).map((pool) => pool.close({ timeoutMillis: 100 })));
    await server.query('SET GLOBAL read_only = OFF');
    await server.query('DELETE FROM test.items');
  });
  afterAll(() => server.stop());

  it('refuses a certificate that it has no reason to trust', async () => {
    await expect(poolOn({ ssl: true }).borrow()).rejects.toThrow('self-signed certificate');
  });

  it('notices that a TLS connection has died while idle', async () => {
    const pool = poolOn();
    await server.query(`KILL ${await pool.use(threadOf)}`);
    await until(() => expect(pool.stats()).toMatchObject({ numIdle: 0, destroyedCount: 1 }));
  });

  it('asks for the password anew, for a new connection and for a kill over TLS', async () => {
    let secret = 'first';
    const pool = poolOn({ user: 'rotating', password: async () => secret });
    const lease = await pool.borrow();
    const id = threadOf(lease.value);
    const outcome = lease.value.query(mysql.sql.sleep).catch((error) => error);
    await until(async () => expect(await count(mysql.sql.sleeping(id))).toBe(1));
    await server.query(`ALTER USER rotating@localhost IDENTIFIED BY '${(secret = 'second')}'`);

    await lease.invalidate();
    expect((await outcome).message).toContain('The pool closed this connection');
    expect(await count(mysql.sql.sessions(id))).toBe(0);
    expect(await write(pool)).toBe('written');
  });

  it.each([{}, { compress: true }])('keeps its character set after a reset: %j', async (more) => {
    const pool = poolOn(more, {}, { resetSession: true });
    const collation = (db) => mysql.rows(db, 'SELECT @@collation_connection AS name');
    const before = await pool.use(collation);
    await pool.use((db) => db.query('SET NAMES latin1'));
    const text = 'żółć 🐟';
    await pool.use((db) => db.query('INSERT INTO items VALUES (?)', [text]));

    expect(await server.query('SELECT name FROM test.items')).toEqual([{ name: text }]);
    expect(await pool.use(collation)).toEqual(before);
    expect(pool.stats().createdCount).toBe(1);
  });

  it('retires every connection at the first write that a demoted server refuses', async () => {
    const pool = poolOn({}, { maxTotal: 3, initialSize: 3 });
    await pool.preparePool();
    // Twice, as a second failover must not be taken for a replica.
    for (const destroyedCount of [3, 4]) {
      await server.query('SET GLOBAL read_only = ON');
      expect(await write(pool)).toBe(1290);
      await until(() => expect(pool.stats()).toMatchObject({ numIdle: 0, destroyedCount }));
      await server.query('SET GLOBAL read_only = OFF');
      expect(await write(pool)).toBe('written');
    }
  });

  it('does not churn a pool on a replica', async () => {
    await server.query('SET GLOBAL read_only = ON');
    const pool = poolOn();
    const started = performance.now();
    for (let i = 0; i < 50; i++) expect(await write(pool)).toBe(1290);
    // The first connection, and a second opinion at most every two seconds.
    expect(pool.stats().createdCount).toBeLessThanOrEqual(2 + (performance.now() - started) / 2000);
  });

  it('replaces a session that was opened while sessions were read-only', async () => {
    const pool = poolOn();
    await server.query('SET GLOBAL TRANSACTION READ ONLY');
    await pool.use(threadOf).finally(() => server.query('SET GLOBAL TRANSACTION READ WRITE'));
    expect([await write(pool), await write(pool)]).toEqual([1792, 'written']);
  });

  it('kills over a Unix socket, but not whoever has the thread id after a restart', async () => {
    const config = { socketPath: server.socketPath, user: 'root' };
    const connect = async () => (await mysql2.createConnection(config)).on('error', () => {});
    const kill = (identity) => killSession(identity, config, AbortSignal.timeout(20_000));
    const before = (await identifySession(await connect()))!;
    await kill(before);
    expect(await count(mysql.sql.sessions(before.threadId))).toBe(0);

    // Two starts in one second would look alike.
    await until(async () => {
      expect(await count("SHOW STATUS WHERE Variable_name = 'Uptime' AND Value > 1")).toBe(1);
    });
    await server.restart();
    const stranger = await connect();
    await kill({ ...before, threadId: stranger.threadId });
    expect(await count(mysql.sql.sessions(stranger.threadId))).toBe(1);
    await stranger.end();
  }, 120_000);
});
