import { afterEach, expect, it } from '@jest/globals';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { mysql, postgres, useDatabase } from './postgres-mysql.fixture.js';

const CASES = [
  {
    driver: postgres,
    createLimitedUser: (name) => [`CREATE ROLE ${name} LOGIN PASSWORD 'pw' CONNECTION LIMIT 2`],
    password: 'pw',
    dropUser: (name) => [`DROP ROLE IF EXISTS ${name}`],
    makeSessionReadOnly: 'SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY',
  },
  {
    driver: mysql,
    createLimitedUser: (name) => [
      `CREATE USER ${name}@'127.0.0.1' WITH MAX_USER_CONNECTIONS 2`,
      `GRANT SELECT ON *.* TO ${name}@'127.0.0.1'`,
    ],
    // MySQL 8 would take one only over TLS.
    password: '',
    dropUser: (name) => [`DROP USER IF EXISTS ${name}@'127.0.0.1'`],
    makeSessionReadOnly: 'SET SESSION TRANSACTION READ ONLY',
  },
];

for (const { driver, password, ...sql } of CASES) {
  describeWithServer(driver.variable, `${driver.name} in trouble`, (url) => {
    const server = useDatabase(driver, url);
    const user = server.schema;
    const refuseWrite = (db) => expect(server.insert(db, 1)).rejects.toThrow(/read.only/i);
    async function asAdmin(statements: string[]) {
      for (const statement of statements) await server.admin.query(statement);
    }
    afterEach(() => asAdmin(sql.dropUser(user)));

    it('pays one time limit, not eight, when every idle connection has gone silent', async () => {
      const config = { maxTotal: 8, initialSize: 8, testOnBorrow: true, hookTimeoutMillis: 2500 };
      // Eight in turn would take 20 seconds.
      const pool = server.pool({ config: { ...config, maxWaitMillis: 15_000 } });
      await pool.preparePool();
      server.proxy.silence();
      expect(await pool.use(server.ids)).toEqual([]);
    });

    it('checks a connection that went silent while its holder left it unused', async () => {
      const pool = server.pool({ config: { hookTimeoutMillis: 2500 } });
      const id = await pool.use(async (db) => {
        const id = await server.sessionId(db);
        server.proxy.silence();
        await new Promise((resolve) => setTimeout(resolve, 600));
        return id;
      });
      expect(await pool.use(server.sessionId)).not.toBe(id);
    });

    it('serves everyone from what it has, when the server allows no more', async () => {
      await asAdmin(sql.createLimitedUser(user));
      const source = Object.assign(new URL(server.proxy.url), { username: user, password });
      const pool = server.pool({ source, config: { maxTotal: 8, initialSize: 2 } });
      await pool.preparePool();
      const held = [await pool.borrow(), await pool.borrow()];

      const served = Promise.all(Array.from({ length: 20 }, () => pool.use(server.sessionId)));
      await until(() => expect(pool.stats().createFailedCount).toBeGreaterThan(0));
      await Promise.all(held.map((lease) => lease.release()));
      expect(new Set(await served).size).toBeLessThanOrEqual(2);
    });

    it('keeps a connection whose transaction was read-only on purpose', async () => {
      const pool = server.pool({ abandoned: null });
      for (const ending of ['ROLLBACK', undefined]) {
        await pool.use(async (db) => {
          await db.query('START TRANSACTION READ ONLY');
          await refuseWrite(db);
          if (ending) await db.query(ending);
        });
      }
      await pool.use((db) => server.insert(db, 1));
      expect(server.proxy.accepted).toBe(1);
    });

    it('retires a connection that a borrower left read-only, but not the others', async () => {
      const pool = server.pool({ abandoned: null, config: { maxTotal: 2 } });
      const [first, other] = [await pool.borrow(), await pool.borrow()];
      await first.value.query(sql.makeSessionReadOnly);
      await first.release();

      await pool.use(refuseWrite);
      await pool.use((db) => server.insert(db, 1));
      await other.release();
      await until(() => expect(pool.stats()).toMatchObject({ numIdle: 2, destroyedCount: 1 }));
    });
  });
}
