import { expect, it } from '@jest/globals';
import { gate, mysql, postgres } from '../integration/postgres-mysql.fixture.js';
import { ignore } from '../sql/sql.fixture.js';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { ended, useSandboxes } from './sandbox.fixture.js';

const cancelled = { code: 'CALL_CANCELLED' };

for (const driver of [postgres, mysql]) {
  describeWithServer(driver.variable, `cancelling in a sandbox on ${driver.name}`, (url) => {
    const { server, start } = useSandboxes(driver, url);
    const { insert, ids } = server;
    const sleep =
      driver === postgres ? driver.sql.sleep : `SELECT 1 FROM ${server.table} WHERE SLEEP(25)`;
    const states = (pool) => pool.holders().map(({ sql }) => sql.state);
    const isRunning = async () => {
      const view =
        driver === postgres
          ? "pg_stat_activity WHERE wait_event = 'PgSleep' AND query"
          : 'information_schema.PROCESSLIST WHERE INFO';
      const text = `SELECT 1 FROM ${view} = '${sleep} -- ${server.schema}'`;
      expect(await driver.rows(server.admin, text)).toHaveLength(1);
    };
    const slow = (db) => db.query(`${sleep} -- ${server.schema}`);

    it('stops a running statement, and not the one that waits behind it', async () => {
      const { orm, pools, transact } = await start();
      await insert(orm, 1);
      const controller = new AbortController();
      const work = () => transact((db) => insert(db, 2).then(() => slow(db)));
      const outcome = pools
        .cancellable(work, { signal: controller.signal })
        .catch((error) => error);
      await until(isRunning);
      const behind = insert(orm, 3);
      controller.abort();
      expect(await outcome).toMatchObject(cancelled);
      await behind;
      expect(await ids(orm)).toEqual([1, 3]);
    });

    it('withdraws a statement that waits for its turn, and not the one that runs', async () => {
      const { orm, pool, pools } = await start();
      await insert(orm, 1);
      const [first, second] = [new AbortController(), new AbortController()];
      const running = pools.cancellable(() => slow(orm), { signal: first.signal }).catch(ignore);
      await until(isRunning);
      const waiting = pools.cancellable(() => insert(orm, 2), { signal: second.signal });
      await until(() => expect(states(pool)).toEqual(['running', 'running']));
      second.abort();
      await expect(waiting).rejects.toMatchObject(cancelled);
      await isRunning();
      first.abort();
      await running;
      expect(await ids(orm)).toEqual([1]);
    });

    it('stops the statement of a lease that is revoked', async () => {
      const { orm, pool } = await start();
      await insert(orm, 1);
      const outcome = slow(orm).catch((error) => error);
      await until(isRunning);
      await pool.revoke(pool.holders()[0]!.id);
      expect(await outcome).toBeInstanceOf(Error);
      expect(await ids(orm)).toEqual([1]);
    });

    it('ends if the server does not answer a cancel', async () => {
      const { orm, pools, sandbox } = await start();
      await insert(orm, 1);
      const controller = new AbortController();
      const outcome = pools.cancellable(() => slow(orm), { signal: controller.signal });
      await until(isRunning);
      server.proxy.silence();
      controller.abort();
      await expect(outcome).rejects.toThrow();
      await expect(sandbox.close()).rejects.toMatchObject(ended);
    });

    it('shows what each holder would be doing on a connection of its own', async () => {
      const { pool, run, transact } = await start();
      const done = gate();
      const calls = [run((db) => ids(db).then(() => done.opened))];
      await until(() =>
        expect(pool.holders()).toMatchObject([
          { sql: { state: 'idle', statement: expect.any(String) } },
        ]),
      );
      calls.push(transact((db) => insert(db, 7).then(() => done.opened)));
      await until(() => expect(pool.holders()[1]!.sql!.statement).toContain('VALUES (?)'));
      await until(() => expect(states(pool)).toEqual(['idle', 'idleInTransaction']));
      done.open();
      await Promise.all(calls);
    });
  });
}

describeWithServer('DATABASE_URL', 'the statement cache in a sandbox', (url) => {
  const { server, start, open } = useSandboxes(postgres, url);
  const { table } = server;

  it('serves repeated statements, through a change of schema and its rollback', async () => {
    const factory = postgres.factory(url, { poolPreparedStatements: true });
    const { orm, pool, transact, sandbox } = await start({ factory });
    const find = async () => (await orm.query(`SELECT * FROM ${table} WHERE id = $1`, [1])).rows;
    const repeat = async (expected) => {
      for (let round = 0; round < 8; round++)
        expect(await (round % 2 ? find() : transact(find))).toEqual(expected);
    };
    await server.insert(orm, 1);
    await repeat([{ id: 1, n: 0 }]);
    await orm.query(`ALTER TABLE ${table} ADD note text DEFAULT 'a'`);
    await repeat([{ id: 1, n: 0, note: 'a' }]);
    await sandbox.close();
    await open(pool);
    await server.insert(orm, 1);
    await repeat([{ id: 1, n: 0 }]);
    expect(pool.internals.stats().statementCache!.hitCount).toBeGreaterThan(0);
  });

  it("gives a statement's notices to the client that sent it", async () => {
    const { pool } = await start();
    const notices: string[] = [];
    await pool.use(async (db) => {
      db.once('notice', ({ message }) => notices.push(message));
      await pool.use((other) => other.query("DO $$ BEGIN RAISE NOTICE 'other'; END $$"));
      await db.query("DO $$ BEGIN RAISE NOTICE 'own'; END $$");
    });
    expect(notices).toEqual(['own']);
  });
});
