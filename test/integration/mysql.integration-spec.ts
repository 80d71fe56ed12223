import { expect, it } from '@jest/globals';
import { transaction } from 'nestjs-pool/mysql';
import { identifySession, killSession } from '../../lib/drivers/mysql/kill-session.js';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { mysql, useDatabase } from './postgres-mysql.fixture.js';

describeWithServer('MYSQL_URL', 'what is particular to MySQL', (url) => {
  const server = useDatabase(mysql, url);

  /** Makes `db` the loser of a deadlock. InnoDB picks the transaction that has written less. */
  async function loseDeadlock(db) {
    await server.insert(db, 1);
    await server.admin.query('BEGIN');
    for (const id of [2, 3, 4, 5]) await server.insert(server.admin, id);
    const [lost] = await Promise.allSettled([server.insert(db, 2), server.insert(server.admin, 1)]);
    await server.admin.query('ROLLBACK');
    expect(lost).toMatchObject({ reason: { code: 'ER_LOCK_DEADLOCK' } });
    throw (lost as PromiseRejectedResult).reason;
  }

  it('rejects a transaction whose deadlock error was caught', async () => {
    const run = server.pool().use((db) => transaction(db, () => loseDeadlock(db).catch(() => {})));
    await expect(run).rejects.toThrow('ended before its work did');
  });

  it('lets a deadlocked transaction be tried again on the same lease', async () => {
    await server.pool().use(async (db) => {
      await expect(transaction(db, loseDeadlock)).rejects.toThrow('Deadlock');
      await transaction(db, () => server.insert(db, 9));
    });
    expect(await server.ids()).toEqual([9]);
  });

  it('lets nothing be written after a deadlock in a nested transaction', async () => {
    const run = server.pool().use((db) =>
      transaction(db, async () => {
        await expect(transaction(db, loseDeadlock)).rejects.toThrow('Deadlock');
        await server.insert(db, 9);
      }),
    );
    await expect(run).rejects.toMatchObject({ code: 'TRANSACTION_ABORTED' });
    expect(await server.ids()).toEqual([]);
  });

  it('rolls back what a failed procedure left open', async () => {
    await server.admin.query(`
      CREATE PROCEDURE ${server.schema}.fail_halfway() BEGIN
        START TRANSACTION;
        INSERT INTO ${server.table} (id) VALUES (1);
        SIGNAL SQLSTATE '45000';
      END`);
    const pool = server.pool();
    await expect(
      pool.use((db) => db.query(`CALL ${server.schema}.fail_halfway`)),
    ).rejects.toThrow();
    expect(await pool.use(server.ids)).toEqual([]);
  });

  it('turns autocommit back on without committing', async () => {
    const pool = server.pool();
    await pool.use(async (db) => {
      await db.query('SET autocommit = 0');
      await server.insert(db, 1);
    });
    await pool.use((db) => server.insert(db, 2));
    expect(await server.ids()).toEqual([2]);
  });

  it.each([true, ' TRUE '])('resets the session when resetSession is %p', async (resetSession) => {
    const pool = server.pool({ options: { resetSession } });
    const read = async (db) => (await db.execute('SELECT @tenant AS tenant'))[0];
    await pool.use((db) => db.query("SET @tenant = 'a'").then(() => read(db)));
    expect(await pool.use(read)).toEqual([{ tenant: null }]);
    expect(server.proxy.accepted).toBe(1);
  });

  it.each(['destroy', 'close'])('stops the query when its holder calls %s()', async (method) => {
    const pool = server.pool();
    const { value: db } = await pool.borrow();
    const { id, outcome } = await server.startLongQuery(db);
    db[method]();

    expect((await outcome).message).toContain('The pool closed this connection');
    await until(async () => expect(await server.isAlive(id)).toBe(false));
  });

  it('kills within the cap on connections, however rows are shaped', async () => {
    const source = { uri: server.proxy.url, nestTables: true, typeCast: () => 'same' };
    const lease = await server.pool({ source }).borrow();
    const { threadId } = lease.value;
    const outcome = lease.value.query(mysql.sql.sleep).catch((error) => error);
    await until(async () =>
      expect(await mysql.rows(server.admin, mysql.sql.sleeping(threadId))).toHaveLength(1),
    );

    await lease.invalidate();
    await outcome;
    expect(await server.isAlive(threadId)).toBe(false);
    expect(server.proxy).toMatchObject({ accepted: 2, peak: 1 });
  });

  it('spares a session that only has the same thread id', async () => {
    await server.pool().use(async (db) => {
      const { threadId, peer } = (await identifySession(db))!;
      await killSession({ threadId, peer: `${peer}0` }, { uri: url }, AbortSignal.timeout(5000));
      expect(await server.sessionId(db)).toBe(threadId);
    });
  });

  it("does not let one borrower's SET TRANSACTION apply to the next one's transaction", async () => {
    const pool = server.pool();
    await pool.use(async (db) => {
      await db.query('set transaction read only');
      await expect(transaction(db, () => server.insert(db, 1))).rejects.toThrow(/READ ONLY/);
      await db.query('SET TRANSACTION READ ONLY');
    });
    await pool.use((db) => transaction(db, () => server.insert(db, 2)));
    expect(await server.ids()).toEqual([2]);
  });

  it('blames the network, not the pool, for a query that a lost connection cut short', async () => {
    const { value: db } = await server.pool().borrow();
    const { outcome } = await server.startLongQuery(db);
    server.proxy.cut();
    expect((await outcome).message).not.toContain('The pool closed');
  });

  it.each([
    '/* why */ SET TRANSACTION READ ONLY',
    '-- why\nSET /* what */ TRANSACTION /* how */ READ ONLY',
  ])('also drops %j on return', async (sql) => {
    const pool = server.pool({ abandoned: null });
    await pool.use((db) => db.query(sql));
    await pool.use((db) => server.insert(db, 1));
    expect(await server.ids()).toEqual([1]);
  });

  it('knows of a transaction after a prepared statement, or a long count of rows', async () => {
    const pool = server.pool({ abandoned: null });
    const rows = Array.from({ length: 300 }, (_, id) => `(${id})`).join(',');
    for (const last of [
      (db) => db.prepare('DO 0'),
      (db) => db.execute('SELECT ?', [1]),
      (db) => db.query(`INSERT INTO ${server.table} (id) VALUES ${rows}`),
    ]) {
      await pool.use(async (db) => {
        await db.query('BEGIN');
        await server.insert(db, -1);
        await last(db);
      });
      expect(await pool.use(server.ids)).toEqual([]);
    }
  });

  it('retires a connection that fails under a table lock left by an earlier borrower', async () => {
    await server.admin.query(`CREATE TABLE ${server.schema}.other (id int)`);
    const pool = server.pool({ abandoned: null });
    await pool.use((db) => db.query(`LOCK TABLES ${server.schema}.other READ`));
    await pool.use((db) => expect(server.ids(db)).rejects.toMatchObject({ errno: 1100 }));
    expect(await pool.use(server.ids)).toEqual([]);
  });

  it.each(['reclaimed', 'cut off'])('fails the row stream of a connection %s', async (fault) => {
    const pool = server.pool({ abandoned: null });
    const { value: db } = await pool.borrow();
    const id = await server.sessionId(db);
    const rows = db.connection.query(mysql.sql.sleep).stream();
    const outcome = rows.toArray().catch((error) => error);
    await until(async () =>
      expect(await mysql.rows(server.admin, mysql.sql.sleeping(id))).toHaveLength(1),
    );

    if (fault === 'cut off') server.proxy.cut();
    else await pool.revoke(pool.holders()[0]!.id);
    expect(await outcome).toHaveProperty('message');
    await until(async () => expect(await server.isAlive(id)).toBe(false));
  });

  it('rejects on a dead handle, as the connection would', async () => {
    const { db } = await server.pool().use((db) => ({ db }));
    await expect(db.ping()).rejects.toMatchObject({ code: 'LEASE_ENDED' });
  });
});
