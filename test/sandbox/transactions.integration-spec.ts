import { describe, expect, it } from '@jest/globals';
import { gate, mysql, postgres } from '../integration/postgres-mysql.fixture.js';
import { ormTransaction } from '../integration/sql-app.fixture.js';
import { mysqlDialect, postgresDialect } from '../call-trees/dialects.js';
import { fail, failure, ignore, outcomeOf, withClient } from '../sql/sql.fixture.js';
import { describeWithServer } from '../support/servers.js';
import { pause, refused, useSandboxes, useWarnings } from './sandbox.fixture.js';

for (const driver of [postgres, mysql]) {
  describeWithServer(driver.variable, `transactions in a sandbox on ${driver.name}`, (url) => {
    const { server, start, startApp, open } = useSandboxes(driver, url);
    const warnings = useWarnings();
    const { insert, ids, table, schema } = server;
    const dialect = driver === postgres ? postgresDialect(table) : mysqlDialect(table, schema);

    it.each([1, 4])('gives every way in to a pool of %i one connection', async (maxTotal) => {
      const { orm, run, transact, pool } = await start({ config: { maxTotal } });
      await Promise.all([
        insert(orm, 1),
        run((db) => insert(db, 2)),
        transact(() => insert(orm, 3)),
        pool.use((db) => insert(db, 4)),
        ormTransaction(orm, (client) => insert(client, 5)),
        pool.use((db) => driver.transaction(db, (inner) => insert(inner, 6))),
      ]);
      expect(await ids(orm)).toEqual([1, 2, 3, 4, 5, 6]);
      expect(await ids()).toEqual([]);
    });

    it('rolls a transaction back, and runs afterCommit only for one that commits', async () => {
      const { orm, transact, pools } = await start();
      const committed: number[] = [];
      const write = (id: number) => {
        pools.afterCommit('db', () => void committed.push(id));
        return insert(orm, id);
      };
      await expect(transact(() => write(1).then(fail))).rejects.toBe(failure);
      await transact(async () => {
        await write(2);
        await transact(() => write(3).then(fail), { propagation: 'nested' }).catch(ignore);
      });
      expect(await ids(orm)).toEqual([2]);
      expect(committed).toEqual([2]);
    });

    it('has parallel transactions and statements take turns', async () => {
      const { orm, transact } = await start();
      const work = async (id: number, db) => {
        await insert(db, id);
        await pause(10);
        if (id % 2 === 0) throw failure;
      };
      await Promise.allSettled([
        ...[1, 2, 3, 4].map((id) => transact((db) => work(id, db))),
        ...[5, 6, 7, 8].map((id) => ormTransaction(orm, (client) => work(id, client))),
        pause(5).then(() => insert(orm, 9)),
      ]);
      expect(await ids(orm)).toEqual([1, 3, 5, 7, 9]);
      expect(warnings).toEqual([]);
    });

    // Each is a list of statements on one client. The real server says what they should give.
    const at = (id: number) => `INSERT INTO ${table} (id) VALUES (${id})`;
    it.each([
      [[at(1), at(1), at(2)]],
      [['BEGIN', at(1), at(1), at(2), 'COMMIT', at(3)]],
      [['BEGIN', at(1), 'SAVEPOINT a', at(1), 'SAVEPOINT b', 'ROLLBACK TO a', at(2), 'COMMIT']],
      [['BEGIN', 'SAVEPOINT a', at(1), 'RELEASE SAVEPOINT a', 'ROLLBACK TO a', at(2), 'COMMIT']],
      [['BEGIN', 'SAVEPOINT a', at(1), 'ROLLBACK TO a', at(2), 'ROLLBACK TO a', at(3), 'COMMIT']],
      [['BEGIN', 'SAVEPOINT a', at(1), 'SAVEPOINT b', 'ROLLBACK TO a', 'ROLLBACK TO b', 'COMMIT']],
      [['COMMIT', 'ROLLBACK', 'SAVEPOINT a', at(1)]],
      [['BEGIN', at(1), 'BEGIN', at(2), 'ROLLBACK']],
      [['BEGIN', at(1), 'COMMIT AND CHAIN', at(2), 'ROLLBACK', at(3)]],
      [['START TRANSACTION READ ONLY', 'SELECT 1', at(1), 'ROLLBACK', at(2)]],
      [['START TRANSACTION READ ONLY', 'SELECT 1', 'COMMIT', at(2)]],
      [['SET TRANSACTION READ ONLY', 'BEGIN', at(1), 'COMMIT', at(2)]],
      [['/* a */ begin', at(1), '-- b\n commit;', 'BEGIN', at(2)]],
    ])('answers as the server does: %#', async (texts) => {
      const { pool } = await startApp();
      const play = async () => {
        const answers = await pool.use(async (db) => {
          const all: unknown[] = [];
          const answer = (text) =>
            db.query(text).then(
              ({ command }) => command,
              ({ code }) => code,
            );
          for (const text of texts) all.push(await answer(text));
          return all;
        });
        return { answers, rows: await pool.use(ids) };
      };
      const real = await play();
      await server.admin.query(`DELETE FROM ${table}`);
      await open(pool);
      expect(await play()).toEqual(real);
    });

    it('accepts an isolation level', async () => {
      const { orm, transact } = await start();
      await insert(orm, 1);
      const serializable = { isolation: 'serializable' };
      await transact(() => transact((db) => insert(db, 2), serializable), serializable);
      expect(await ids(orm)).toEqual([1, 2]);
    });

    it('keeps apart the savepoints of two connections that use one name', async () => {
      const { orm, transact } = await start();
      const nested = { propagation: 'nested' };
      const apart = () =>
        transact(() => transact(() => insert(orm, 3), nested), { propagation: 'requiresNew' });
      await transact(async () => {
        await insert(orm, 1);
        await transact(() => apart().then(() => insert(orm, 2)), nested);
      });
      expect(await ids(orm)).toEqual([1, 2, 3]);
    });

    describe('a transaction that waits for work outside it', () => {
      it.each([
        [
          'requiresNew',
          ({ transact }) => transact((db) => insert(db, 2), { propagation: 'requiresNew' }),
        ],
        [
          'notSupported',
          ({ transact }) => transact((db) => insert(db, 2), { propagation: 'notSupported' }),
        ],
        ['pool.use()', ({ pool }) => pool.use((db) => insert(db, 2))],
      ])('goes on, by %s', async (_, outside) => {
        const app = await start();
        await app.transact(async (db) => {
          await insert(db, 1);
          await outside(app);
          await insert(db, 3);
        });
        expect(await ids(app.orm)).toEqual([1, 2, 3]);
      });

      it("goes on when it is an ORM's, which no async context knows of", async () => {
        const { orm } = await start();
        await ormTransaction(orm, async (client) => {
          for (const id of [1, 4, 7]) {
            await insert(client, id);
            await insert(orm, id + 1);
            await ormTransaction(orm, (other) => insert(other, id + 2));
          }
        });
        expect(await ids(orm)).toHaveLength(9);
      });

      it('lets that work write though it is itself read-only, or has failed', async () => {
        const { orm, transact } = await start();
        const apart = (id) => transact((db) => insert(db, id), { propagation: 'requiresNew' });
        await transact((db) => ids(db).then(() => apart(1)), { readOnly: true });
        let seen;
        const failing = async (db) => {
          await insert(db, 1).catch(() => apart(2));
          seen = await transact(ids, { propagation: 'notSupported' });
          throw failure;
        };
        await expect(transact(failing)).rejects.toBe(failure);
        expect(seen).toEqual([1, 2]);
        expect(await ids(orm)).toEqual([1]);
        expect(warnings).toEqual([expect.stringMatching(/also undid what .* would have stayed/)]);
      });

      it('keeps what requiresNew wrote before its own first statement', async () => {
        const { orm, transact } = await start();
        const work = async (db) => {
          await transact(() => insert(orm, 1), { propagation: 'requiresNew' });
          await insert(db, 2).then(fail);
        };
        await expect(transact(work)).rejects.toBe(failure);
        expect(await ids(orm)).toEqual([1]);
      });

      it.each([
        ['COMMIT', 'COMMIT', 'resolved', [1, 2]],
        ['COMMIT', 'ROLLBACK', 'resolved', [1]],
        ['ROLLBACK', 'COMMIT', 'rejected', []],
      ])('may end first, by %s, and the other then by %s', async (first, second, outcome, rows) => {
        const { orm } = await start();
        await withClient(orm, (a) =>
          withClient(orm, async (b) => {
            await Promise.all([a.query('BEGIN'), b.query('BEGIN')]);
            await insert(a, 1);
            await insert(b, 2);
            await a.query(first);
            expect(await outcomeOf(b.query(second))).toBe(outcome);
          }),
        );
        expect(await ids(orm)).toEqual(rows);
      });
    });

    it('rolls back the transaction of a lease that is revoked, and no more', async () => {
      const { orm, pool, transact } = await start();
      await insert(orm, 1);
      const [written, revoked] = [gate(), gate()];
      const outcome = outcomeOf(
        transact((db) =>
          insert(db, 2)
            .then(written.open)
            .then(() => revoked.opened),
        ),
      );
      await written.opened;
      await pool.revoke(pool.holders()[0]!.id).then(revoked.open);
      expect(await outcome).toBe('rejected');
      expect(await ids(orm)).toEqual([1]);
    });

    it('streams, and refuses a statement that an open stream would hold up for ever', async () => {
      const { orm } = await start();
      const many =
        driver === mysql && Array.from({ length: 50 }, (_, n) => `SELECT ${n}`).join(' UNION ');
      await withClient(orm, async (client) => {
        const rows = many
          ? client.connection.query(many).stream({ highWaterMark: 1 })
          : dialect.stream(client);
        let count = 0;
        for await (const _ of rows)
          if (++count === 1) await expect(insert(orm, 1)).rejects.toMatchObject(refused);
        expect(count).toBeGreaterThanOrEqual(4);
      });
      await insert(orm, 2);
      expect(await ids(orm)).toEqual([2]);
    }, 20_000);
  });
}
