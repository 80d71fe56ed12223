import { describe, expect, it } from '@jest/globals';
import { gate, mysql, postgres, useDatabase } from '../integration/postgres-mysql.fixture.js';
import { ormTransaction, useApps } from '../integration/sql-app.fixture.js';
import { describeWithServer } from '../support/servers.js';
import { aborted, fail, failure, ignore } from './sql.fixture.js';

for (const driver of [postgres, mysql]) {
  describeWithServer(driver.variable, `ORMs' transactions that join, on ${driver.name}`, (url) => {
    const { table, insert, ids } = useDatabase(driver, url);
    const start = useApps(driver, () => url);
    const count = async (db, lock = '', id = 1) =>
      (await driver.rows(db, `SELECT n FROM ${table} WHERE id = ${id} ${lock}`))[0].n;
    const takeOne = async (client) => {
      const left = await count(client, 'FOR UPDATE');
      await client.query(`UPDATE ${table} SET n = ${left - 1} WHERE id = 1`);
    };
    const startWithStock = async () => {
      const context = await start();
      await context.orm.query(`INSERT INTO ${table} (id, n) VALUES (1, 10), (2, 10)`);
      return context;
    };

    it('take turns from a locking read, and lose no update', async () => {
      const { transact, orm } = await startWithStock();
      await transact(() => Promise.all([1, 2, 3].map(() => ormTransaction(orm, takeOne))));
      expect(await count(orm)).toBe(7);
    });

    it('hold back the plain write of one beside them', async () => {
      const { transact, orm } = await startWithStock();
      const decrement = (client) => client.query(`UPDATE ${table} SET n = n - 1 WHERE id = 1`);
      await transact(() => Promise.all([takeOne, decrement].map((w) => ormTransaction(orm, w))));
      expect(await count(orm)).toBe(8);
    });

    it('keep the order of statements that were not awaited while they wait', async () => {
      const { transact, orm } = await startWithStock();
      const double = async () => {
        const client = await orm.connect();
        const lock = `SELECT n FROM ${table} FOR UPDATE`;
        const texts = ['BEGIN', lock, `UPDATE ${table} SET n = n * 2`, 'COMMIT'];
        await Promise.all(texts.map((text) => client.query(text))).finally(() => client.release());
      };
      let doubled;
      const work = async (client) => {
        await count(client, 'FOR UPDATE');
        doubled = double();
        await takeOne(client);
      };
      await transact(() => ormTransaction(orm, work).then(() => doubled));
      expect(await count(orm)).toBe(18);
    });

    it("do not make one in their callback wait, as for TypeORM's save()", async () => {
      const { transact, orm } = await startWithStock();
      const work = async (client) => {
        await takeOne(client);
        await ormTransaction(orm, (inner) => insert(inner, 3));
        await ormTransaction(orm, (inner) => inner.query("SELECT 'for update'"));
      };
      await transact(() => ormTransaction(orm, work), { maxWaitMillis: 2000 });
      expect(await ids()).toEqual([1, 2, 3]);
    });

    it('fail in time if one in their callback locks the same table', async () => {
      const { transact, orm } = await startWithStock();
      const work = (client) => takeOne(client).then(() => ormTransaction(orm, takeOne));
      const call = transact(() => ormTransaction(orm, work), { maxWaitMillis: 300 });
      await expect(call).rejects.toThrow(/behind the lock or savepoint of an ORM's transaction/);
      expect(await count(orm)).toBe(10);
    });

    it("do not release or undo each other's savepoints", async () => {
      const { transact, orm } = await start();
      const attempt = (id: number) => async (client) => {
        await client.query('SAVEPOINT sp1');
        await insert(client, id);
        await client.query(id % 2 ? 'RELEASE SAVEPOINT sp1' : 'ROLLBACK TO SAVEPOINT sp1');
      };
      await transact(() => Promise.all([1, 2, 3, 4].map((id) => ormTransaction(orm, attempt(id)))));
      expect(await ids()).toEqual([1, 3]);
    });

    it('free those who wait when the whole rolls back', async () => {
      const { transact, orm } = await startWithStock();
      const [locked, ended] = [gate(), gate()];
      let waiter;
      const work = async () => {
        const holder = (client) => takeOne(client).then(() => (locked.open(), ended.opened));
        ormTransaction(orm, holder).catch(ignore);
        waiter = ormTransaction(orm, takeOne).catch((error) => error);
        await locked.opened.then(fail);
      };
      await expect(transact(work)).rejects.toBe(failure);
      expect(await waiter).toMatchObject(aborted);
      ended.open();
    });

    if (driver !== postgres) return;

    describe('with local settings', () => {
      const who = async (db) =>
        (await db.query("SELECT current_setting('app.who', true) AS who")).rows[0].who || 'nobody';
      const setters = {
        'SET LOCAL': (db, name) => db.query(`/* rls */ SET LOCAL "app".who TO '${name}'`),
        'a literal': (db, name) => db.query("SELECT set_config('app.who', $1, true)", [name]),
        parameters: (db, name) =>
          db.query('SELECT pg_catalog.set_config($1::text, concat($2::text, $3::text), $4)', [
            'App.Who',
            name,
            '',
            true,
          ]),
      };
      const as = (orm, name, work = who, set = setters['SET LOCAL']) =>
        ormTransaction(orm, (client) => set(client, name).then(() => work(client)));

      it.each(Object.keys(setters))('keep those of %s to themselves', async (way) => {
        const { transact, orm } = await start();
        const seen = await transact(async (db) => {
          const both = (client) => Promise.all([who(client), who(orm), who(db), who(client)]);
          const parallel = await Promise.all(
            ['a', 'b'].map((name) => as(orm, name, both, setters[way])),
          );
          return [...parallel, await who(db)];
        });
        expect(seen).toEqual([
          ['a', 'nobody', 'nobody', 'a'],
          ['b', 'nobody', 'nobody', 'b'],
          'nobody',
        ]);
      });

      it("give back the transaction's own settings and role", async () => {
        const { transact, orm } = await start();
        const user = async (db) => (await db.query('SELECT current_user AS name')).rows[0].name;
        await transact(async (db) => {
          const before = await user(db);
          await setters['SET LOCAL'](db, 'outer');
          const work = (client) =>
            client.query('SET LOCAL ROLE pg_monitor').then(() => user(client));
          expect(await as(orm, 'a', work)).toBe('pg_monitor');
          expect([await who(db), await user(db)]).toEqual(['outer', before]);
        });
      });

      it('keep them through a nested call that fails', async () => {
        const { transact, orm } = await start();
        const seen: string[] = [];
        const work = async (client) => {
          const nested = async (db) => (seen.push(await who(db), await who(client)), fail());
          await transact(nested, { propagation: 'nested' }).catch(ignore);
          seen.push(await who(orm), await who(client));
        };
        await transact(() => as(orm, 'a', work));
        expect(seen).toEqual(['nobody', 'a', 'nobody', 'a']);
      });

      it('refuse one whose name cannot be read, and let a session setting pass', async () => {
        const { transact, orm } = await start();
        const set = (isLocal: boolean) => (client) =>
          client.query(`SELECT set_config('app.' || 'other', 'a', ${isLocal})`);
        await expect(transact(() => ormTransaction(orm, set(true)))).rejects.toThrow('its name');
        await transact(() => ormTransaction(orm, set(false)));
      });
    });
  });
}
