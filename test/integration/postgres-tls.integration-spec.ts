import { afterAll, afterEach, beforeAll, expect, it } from '@jest/globals';
import { GenericObjectPool } from 'nestjs-pool/core';
import { postgresFactory } from 'nestjs-pool/postgres';
import { describeWithServer } from '../support/servers.js';
import { ThrowawayPostgres } from '../support/throwaway-postgres.js';
import { until } from '../support/until.js';
import { postgres } from './postgres-mysql.fixture.js';

// These start a server of their own, with the programs that came with that one.
describeWithServer('DATABASE_URL', 'PostgreSQL with TLS and passwords', () => {
  let server: ThrowawayPostgres;
  const pools: GenericObjectPool<any>[] = [];

  function poolOn(settings = {}) {
    const { port } = new URL(server.url);
    const connectionString = `postgres://app@localhost:${port}/postgres?sslmode=verify-full`;
    const source = { connectionString, password: 'first', ssl: { ca: server.ca }, ...settings };
    pools.push(new GenericObjectPool(postgresFactory(source), { maxTotal: 1 }));
    return pools.at(-1)!;
  }
  const idOf = async (db) => (await postgres.rows(db, postgres.sql.sessionId))[0].id;

  beforeAll(async () => {
    server = await ThrowawayPostgres.start({ tls: true });
    await server.query("CREATE ROLE app LOGIN PASSWORD 'first'");
  }, 120_000);
  afterEach(() => Promise.all(pools.splice(0).map((pool) => pool.close({ timeoutMillis: 100 }))));
  afterAll(() => server.stop());

  it('refuses a certificate that it has no reason to trust', async () => {
    await expect(poolOn({ ssl: true }).borrow()).rejects.toThrow('self-signed certificate');
  });

  it('notices a connection that has died while idle', async () => {
    const pool = poolOn();
    await server.query(postgres.sql.kill(await pool.use(idOf)));
    await until(() => expect(pool.stats()).toMatchObject({ numIdle: 0, destroyedCount: 1 }));
  });

  it('cancels a query, with a certificate that names the host but not its address', async () => {
    const lease = await poolOn().borrow();
    const id = await idOf(lease.value);
    const outcome = lease.value.query(postgres.sql.sleep).catch((error) => error);
    await until(async () => expect(await server.query(postgres.sql.sleeping(id))).toHaveLength(1));

    await lease.invalidate();
    expect((await outcome).message).toContain('The pool closed this connection');
    expect(await server.query(postgres.sql.sessions(id))).toEqual([]);
  });

  it('asks a password function beside a URL for each new connection', async () => {
    let secret = 'first';
    const pool = poolOn({ password: async () => secret });
    const first = await pool.use(idOf);
    await server.query(`ALTER ROLE app PASSWORD '${(secret = 'second')}'`);
    await pool.clear();
    expect(await pool.use(idOf)).not.toBe(first);
  });
});
