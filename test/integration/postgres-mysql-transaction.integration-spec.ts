import { expect, it } from '@jest/globals';
import { describeWithServer } from '../support/servers.js';
import { mysql, postgres, useDatabase } from './postgres-mysql.fixture.js';

for (const driver of [postgres, mysql]) {
  describeWithServer(driver.variable, `transaction() on ${driver.name}`, (url) => {
    const server = useDatabase(driver, url);
    const { transaction } = driver;
    const failure = new Error('no stock');
    const save = (db, id: number) => transaction(db, () => server.insert(db, id));
    const saveAndFail = (db, id: number) =>
      transaction(db, async () => {
        await server.insert(db, id);
        throw failure;
      });

    it('commits at the end, and gives the result', async () => {
      const result = await server.pool().use((db) =>
        transaction(db, async (tx) => {
          await server.insert(tx, 1);
          return server.ids();
        }),
      );
      expect(result).toEqual([]);
      expect(await server.ids()).toEqual([1]);
    });

    it('rolls back and passes the error on', async () => {
      await server.pool().use(async (db) => {
        await expect(saveAndFail(db, 1)).rejects.toBe(failure);
        expect(await server.ids(db)).toEqual([]);
      });
    });

    it('undoes only a nested transaction that fails', async () => {
      await server.pool().use((db) =>
        transaction(db, async () => {
          await server.insert(db, 1);
          await expect(save(db, 1)).rejects.toThrow(/duplicate/i);
          await expect(saveAndFail(db, 2)).rejects.toBe(failure);
          await transaction(db, () => save(db, 3));
        }),
      );
      expect(await server.ids()).toEqual([1, 3]);
    });

    it('does not commit a transaction that was begun by hand', async () => {
      await server.pool().use(async (db) => {
        await db.query('BEGIN');
        await save(db, 1);
        await db.query('ROLLBACK');
      });
      expect(await server.ids()).toEqual([]);
    });

    it.each(['alone', 'nested'])('makes concurrent calls take turns, %s', async (place) => {
      await server.pool().use((db) => {
        const work = () => Promise.allSettled([save(db, 1), saveAndFail(db, 2), save(db, 3)]);
        return place === 'nested' ? transaction(db, work) : work();
      });
      expect(await server.ids()).toEqual([1, 3]);
    });

    it('rolls back nested calls that were still queued when it failed', async () => {
      await server.pool().use(async (db) => {
        const work = () => Promise.all([saveAndFail(db, 1), save(db, 2), save(db, 3)]);
        await expect(transaction(db, work)).rejects.toBe(failure);
        await save(db, 4);
      });
      expect(await server.ids()).toEqual([4]);
    });

    it('rejects if the transaction was ended from inside', async () => {
      const run = server.pool().use((db) => transaction(db, () => db.query('ROLLBACK')));
      await expect(run).rejects.toThrow('ended before its work did');
    });

    it('keeps the first error when the connection is lost', async () => {
      const pool = server.pool();
      const run = pool.use((db) =>
        transaction(db, async () => {
          await server.insert(db, 1);
          server.proxy.cut();
          throw failure;
        }),
      );
      await expect(run).rejects.toBe(failure);
      expect(await pool.use(server.ids)).toEqual([]);
    });

    it('works on a connection that belongs to no pool', async () => {
      await Promise.allSettled([save(server.admin, 1), saveAndFail(server.admin, 2)]);
      expect(await server.ids()).toEqual([1]);
    });

    it.each(['outermost', 'nested'])(
      'lets no other branch write on after the %s one fails',
      async (level) => {
        const failWhileWriting = (db) =>
          transaction(db, async () => {
            const write = async () => {
              for (const id of [1, 2, 3]) await server.insert(db, id);
            };
            await Promise.all([write(), Promise.reject(failure)]);
          });
        const carryOn = async (db) => {
          await expect(failWhileWriting(db)).rejects.toBe(failure);
          await server.insert(db, 9);
        };
        await server
          .pool()
          .use((db) => (level === 'nested' ? transaction(db, carryOn) : carryOn(db)));
        expect(await server.ids()).toEqual([9]);
      },
    );
  });
}
