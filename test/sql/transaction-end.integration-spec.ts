import { beforeAll, describe, expect, it, jest } from '@jest/globals';
import { unwrap } from 'nestjs-pool';
import { mysql, postgres, useDatabase } from '../integration/postgres-mysql.fixture.js';
import { ormTransaction, useApps } from '../integration/sql-app.fixture.js';
import { describeWithServer } from '../support/servers.js';
import {
  aborted,
  fail,
  failure,
  ignore,
  outcomeOf,
  useDriverPools,
  withClient,
} from './sql.fixture.js';

for (const driver of [postgres, mysql]) {
  describeWithServer(driver.variable, `a transaction sent by hand on ${driver.name}`, (url) => {
    const server = useDatabase(driver, url);
    const start = useApps(driver, () => url);
    const driverPool = useDriverPools(driver, url);
    const { insert, ids } = server;

    it.each(['BEGIN', 'START TRANSACTION', '/* test */ begin;'])(
      'is refused or rolled back if pool.query() sends %s',
      async (begin) => {
        const { orm } = await start();
        const steps = async () => {
          await orm.query(begin);
          await insert(orm, 1);
          await orm.query('ROLLBACK');
        };
        await steps().catch(ignore);
        expect(await ids()).toEqual([]);
        await insert(orm, 2);
        expect(await ids()).toEqual([2]);
      },
    );

    it.each(['COMMIT AND CHAIN', 'ROLLBACK AND CHAIN'])(
      'hands on what SET TRANSACTION gave it at %s',
      async (chain) => {
        const { orm, run } = await start();
        const opening =
          driver === postgres
            ? ['BEGIN', 'SET TRANSACTION ISOLATION LEVEL SERIALIZABLE, READ ONLY']
            : ['SET TRANSACTION READ ONLY', 'BEGIN'];
        const modes = async (db) => {
          for (const text of [...opening, 'SELECT 1', chain]) await db.query(text);
          const level = driver === postgres && (await db.query('SHOW transaction_isolation')).rows;
          const write = await outcomeOf(insert(db, 1));
          await db.query('ROLLBACK');
          return { level, write };
        };
        const expected = await withClient(driverPool(), modes);
        expect(expected.write).toBe('rejected');
        expect([await withClient(orm, modes), await run(modes)]).toEqual([expected, expected]);
      },
    );
  });
}

describeWithServer('DATABASE_URL', 'what would end a transaction on PostgreSQL', (url) => {
  const server = useDatabase(postgres, url);
  const start = useApps(postgres, () => url);
  const { insert, ids } = server;

  it.each([
    '/* a /* b */ c */ COMMIT',
    '/* a /* b */ c */ ROLLBACK',
    '/* a /* b */ c */ COMMIT AND CHAIN',
    "/* /* */ ' */ END",
    '-- a\rCOMMIT',
    ';;COMMIT',
    "SELECT '\\'; COMMIT",
    "SELECT E'\\''; COMMIT",
    'SELECT $a$ $$ $a$; COMMIT',
    "SELECT $é$ ' $é$; COMMIT",
    'SELECT 1 AS a$b$; COMMIT',
  ])('commits nothing of a call that sends %j and fails', async (text) => {
    const { transact, orm } = await start();
    for (const pick of [(db) => db, () => orm]) {
      const call = transact(async (db) => {
        await insert(db, 1);
        await pick(db).query(text).catch(ignore);
        await insert(db, 2);
        throw failure;
      });
      await expect(call).rejects.toThrow();
      expect(await ids()).toEqual([]);
    }
  });

  it('notices a PREPARE TRANSACTION, which ends it even by failing', async () => {
    const { transact } = await start();
    const call = transact(async (db) => {
      await insert(db, 1);
      await db.query(`PREPARE TRANSACTION '${server.schema}'`).catch(ignore);
      await insert(db, 2);
    });
    const outcome = await outcomeOf(call);
    await server.admin.query(`ROLLBACK PREPARED '${server.schema}'`).catch(ignore);
    expect(await ids()).toEqual(outcome === 'resolved' ? [1, 2] : []);
  });
});

describeWithServer('MYSQL_URL', 'what would end a transaction on MySQL', (url) => {
  const server = useDatabase(mysql, url);
  const start = useApps(mysql, () => url);
  const driverPool = useDriverPools(mysql, url);
  const { insert, ids, schema, table } = server;

  beforeAll(async () => {
    const procedures = {
      commits: 'COMMIT',
      rolls_back: 'ROLLBACK',
      alters: `ALTER TABLE ${table} COMMENT 'altered'`,
      reads_and_commits: 'BEGIN SELECT 1; COMMIT; END',
      commits_and_fails: "BEGIN COMMIT; SIGNAL SQLSTATE '45000'; END",
    };
    for (const [name, body] of Object.entries(procedures))
      await server.admin.query(`CREATE PROCEDURE ${schema}.${name}() ${body}`);
  });

  it.each([
    'ANALYZE TABLE items',
    'CHECK TABLE items',
    'OPTIMIZE TABLE items',
    'DROP INDEX missing ON items',
    "-- monthly job\nALTER TABLE items COMMENT 'a'",
    "# monthly job\nALTER TABLE items COMMENT 'a'",
    "/*!50000 ALTER TABLE items COMMENT 'a' */",
    '/* a /* b */ COMMIT',
  ])('refuses %j, and commits nothing of a call that then fails', async (text) => {
    const { transact, orm } = await start();
    for (const pick of [(db) => db, () => orm]) {
      const call = transact(async (db) => {
        await insert(db, 1);
        await pick(db).query(text.replace('items', table)).catch(ignore);
        await insert(db, 2);
        throw failure;
      });
      await expect(call).rejects.toThrow();
      expect(await ids()).toEqual([]);
    }
  });

  describe.each(
    Object.entries({
      'a procedure that commits': (db) => db.query(`CALL ${schema}.commits()`),
      'a procedure that rolls back': (db) => db.query(`CALL ${schema}.rolls_back()`),
      'a procedure with DDL': (db) => db.query(`CALL ${schema}.alters()`),
      'a procedure that returns rows first': (db) => db.query(`CALL ${schema}.reads_and_commits()`),
      'a procedure that fails afterwards': (db) => db.query(`CALL ${schema}.commits_and_fails()`),
      'a procedure behind a comment': (db) => db.query(`-- job\nCALL ${schema}.commits()`),
      'a procedure in execute()': (db) => db.execute(`# job\nCALL ${schema}.commits()`),
      'a prepared DDL statement': (db) =>
        Promise.all([
          db.query(`PREPARE change_it FROM 'ALTER TABLE ${table} COMMENT "b"'`),
          db.query('-- job\nEXECUTE change_it'),
        ]),
    }),
  )('%s', (_, end) => {
    it.each(['after it', 'behind it'])('fails the call, and stops a write %s', async (when) => {
      const { transact, pools, orm } = await start();
      const hook = jest.fn();
      const call = transact(async () => {
        await insert(orm, 1);
        pools.afterCommit('db', hook);
        const ended = end(orm).catch(ignore);
        if (when === 'after it') await ended;
        await Promise.all([ended, insert(orm, 2).catch(ignore)]);
      });
      await expect(call).rejects.toMatchObject(aborted);
      expect(await ids()).not.toContain(2);
      expect(hook).not.toHaveBeenCalled();
    });

    it('fails a call that sends nothing more', async () => {
      const { transact } = await start();
      const call = transact((db) => insert(db, 1).then(() => end(db).catch(ignore)));
      await expect(call).rejects.toMatchObject(aborted);
    });
  });

  describe.each(
    Object.entries({
      'changeUser()': (db) => db.changeUser({}),
      // An older mysql2 has no reset(), so there the transaction goes on.
      'reset()': (db) => db.reset?.(),
    }),
  )('%s, which is no statement,', (_, end) => {
    it.each(['a handle', "a drop-in's connection"])('leaves no half on %s', async (way) => {
      const { transact, orm } = await start();
      const work = async (db) => {
        await insert(db, 1);
        await Promise.resolve(db).then(end).catch(ignore);
        await insert(db, 2);
      };
      const outcome = await outcomeOf(
        transact((db) => (way === 'a handle' ? work(db) : withClient(orm, work))),
      );
      expect(await ids()).toEqual(outcome === 'resolved' ? [1, 2] : []);
    });

    it('lets nothing that waits behind it be committed alone', async () => {
      const { transact } = await start();
      const call = transact(async (db) => {
        await Promise.allSettled([insert(db, 1), (async () => end(db))(), insert(db, 2)]);
        throw failure;
      });
      await expect(call).rejects.toThrow();
      expect(await ids()).toEqual([]);
    });
  });

  it.each(['after it', 'behind it'])('stops a write %s, if it is a deadlock', async (when) => {
    const { transact } = await start();
    const { admin } = server;
    const lock = (db, id) => db.query(`UPDATE ${table} SET n = n + 1 WHERE id = ${id}`);
    for (const id of [10, 11]) await insert(admin, id);
    // The server picks the transaction that has written less.
    await admin.query('BEGIN');
    for (let times = 0; times < 10; times++) await lock(admin, 10);

    let rival;
    const call = transact(async (db) => {
      await lock(db, 11);
      rival = lock(admin, 11);
      const lost = expect(lock(db, 10)).rejects.toMatchObject({ errno: 1213 });
      if (when === 'after it') await lost;
      await Promise.all([lost, insert(db, 2).catch(ignore)]);
    });
    const error = await call.catch((thrown) => thrown);
    await rival;
    await admin.query('ROLLBACK');
    expect(error).toMatchObject(aborted);
    expect(await ids()).toEqual([10, 11]);
  });

  it("runs again after Group Replication's conflict, error 3101", async () => {
    const { transact } = await start();
    let attempts = 0;
    const work = async (db) => {
      await insert(db, ++attempts);
      if (attempts === 1) await db.query("SIGNAL SQLSTATE '40000' SET MYSQL_ERRNO = 3101");
    };
    await transact(work, { retries: 1 });
    expect(await ids()).toEqual([2]);
  });

  describe("in an ORM's own transaction, as in a migration", () => {
    it.each([
      'DROP INDEX missing ON items',
      'CREATE TABLE items (id int)',
      "ALTER TABLE items COMMENT 'a'",
      'ANALYZE TABLE items',
    ])("%j leaves what it does on mysql2's pool", async (text) => {
      const { orm } = await start();
      const migrate = async (pool, last: () => unknown) => {
        const outcome = await outcomeOf(
          ormTransaction(pool, async (client) => {
            await insert(client, 1);
            await client.query(text.replace('items', table)).catch(ignore);
            await client.query(`ALTER TABLE ${table} COMMENT 'migrated'`);
            await insert(client, 2);
            await last();
          }),
        );
        const stored = await ids();
        await server.admin.query(`DELETE FROM ${table}`);
        return { outcome, stored };
      };
      const theirs = driverPool();
      for (const last of [ignore, fail])
        expect(await migrate(orm, last)).toEqual(await migrate(theirs, last));
    });
  });

  describe('its own COMMIT and ROLLBACK', () => {
    it('are plain words, which a proxy such as Vitess can parse', async () => {
      const { transact, run } = await start();
      const write = await run((db) => jest.spyOn(unwrap<any>(db).connection.stream, 'write'));
      await transact((db) => insert(db, 1));
      await transact((db) => insert(db, 2).then(fail)).catch(ignore);
      const ends = write.mock.calls.flatMap(
        ([packet]) => /(?:COMMIT|ROLLBACK).*/.exec(String(packet)) ?? [],
      );
      expect(ends).toEqual(['COMMIT', 'ROLLBACK']);
    });

    it.each(['CHAIN', 'RELEASE'])('end it when completion_type is %s', async (type) => {
      const { transact, run, orm } = await start();
      await run((db) => db.query(`SET completion_type = '${type}'`));
      await transact((db) => insert(db, 1));
      await expect(transact((db) => insert(db, 2).then(fail))).rejects.toBe(failure);
      await insert(orm, 3);
      expect(await ids()).toEqual([1, 3]);
    });
  });
});
