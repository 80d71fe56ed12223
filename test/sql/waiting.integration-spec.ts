import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import Cursor from 'pg-cursor';
import QueryStream from 'pg-query-stream';
import { gate, mysql, postgres, useDatabase } from '../integration/postgres-mysql.fixture.js';
import { ormTransaction, useApps } from '../integration/sql-app.fixture.js';
import { describeWithServer } from '../support/servers.js';
import { withClient } from './sql.fixture.js';

/** Each gives `work` one connection, on which its statements queue. */
const CONNECTIONS = {
  "a drop-in's client": ({ orm }, work) => withClient(orm, work),
  "an ORM's transaction": ({ orm }, work) => ormTransaction(orm, work),
  'a handle': ({ run }, work) => run(work),
  'a handle in a transaction': ({ transact }, work) => transact(work),
  "a drop-in's client in a transaction": ({ transact, orm }, work) =>
    transact(() => withClient(orm, work)),
};

for (const driver of [postgres, mysql]) {
  describeWithServer(driver.variable, `a statement that waits on ${driver.name}`, (url) => {
    const server = useDatabase(driver, url);
    const start = useApps(driver, () => url);
    const { insert, ids, table } = server;

    describe.each(Object.entries(CONNECTIONS))('on %s', (_, lend) => {
      const [textKey, placeholder] = driver === postgres ? ['text', '$1'] : ['sql', '?'];

      it('is sent as its config was at the call', async () => {
        await lend(await start(), (db) => {
          const config: any = {};
          const sent = [1, 2, 3].map((id) => {
            config[textKey] = `INSERT INTO ${table} (id) VALUES (${id * 10} + ${placeholder})`;
            config.values = [id];
            return db.query(config);
          });
          return Promise.all(sent);
        });
        expect(await ids()).toEqual([11, 22, 33]);
      });

      it('gives rows in the shape that it asked for at the call', async () => {
        const rows = await lend(await start(), (db) => {
          const config = { [textKey]: 'SELECT 1 AS n' };
          const sent = [driver.rows(db, config as any), driver.rows(db, config as any)];
          Object.assign(config, driver === postgres ? { rowMode: 'array' } : { rowsAsArray: true });
          return Promise.all([...sent, driver.rows(db, config as any)]);
        });
        expect(rows).toEqual([[{ n: 1 }], [{ n: 1 }], [[1]]]);
      });

      if (driver !== postgres) return;

      it('fails at its own query_timeout, and is then never sent', async () => {
        const { admin } = server;
        await admin.query(`BEGIN; LOCK TABLE ${table}`);
        let failed;
        await lend(await start(), async (db) => {
          const blocked = insert(db, 1);
          const text = `INSERT INTO ${table} (id) VALUES (2)`;
          const queued = db.query({ text, query_timeout: 20 }).catch((error) => error);
          // Lets the lock go if the timeout never runs.
          failed = await Promise.race([queued, sleep(3000, undefined, { ref: false })]);
          await admin.query('COMMIT');
          await Promise.all([blocked, queued]);
        });
        expect(failed).toMatchObject({ message: 'Query read timeout' });
        expect(await ids()).toEqual([1]);
      });

      it.each(
        Object.entries({
          'cursor that was closed': (db) => db.query(new Cursor('SELECT 1')).close(),
          'stream that was destroyed': (db) =>
            once(db.query(new QueryStream('SELECT 1')).destroy(), 'close'),
        }),
      )('is not held up by a %s before it was sent', async (_kind, openAndClose) => {
        const context = await start({ config: { maxWaitMillis: 3000 } });
        await lend(context, async (db) => {
          await openAndClose(db);
          await Promise.all([insert(db, 1), openAndClose(db)]);
          await insert(db, 2);
        });
        expect(await ids()).toEqual([1, 2]);
      });
    });

    describe.each(
      Object.entries({
        'the handle': ({ db }) => insert(db, 1),
        'the drop-in': ({ orm }) => insert(orm, 1),
        "an ORM's transaction": ({ orm }) => ormTransaction(orm, (client) => insert(client, 1)),
      }),
    )('behind a nested call, from %s,', (_, send: (context) => Promise<unknown>) => {
      async function behindNested(limits: { pool: number; call: number }, hold: (sent) => unknown) {
        const context = await start({ config: { initialSize: 1 } });
        const { pool, transact } = context;
        await pool.reconfigure({ maxWaitMillis: limits.pool });
        const work = (db) => {
          const begun = gate();
          const sent = begun.opened.then(() => send({ ...context, db }));
          const nested = (own) => own.query('SELECT 1').then(() => (begun.open(), hold(sent)));
          return Promise.all([sent, transact(nested, { propagation: 'nested' })]);
        };
        return transact(work, { maxWaitMillis: limits.call });
      }

      it("outlasts the pool's maxWaitMillis if its transaction allows more", async () => {
        await behindNested({ pool: 50, call: 20_000 }, () => sleep(200));
        expect(await ids()).toEqual([1]);
      });

      it("gives up at its transaction's maxWaitMillis if the pool allows more", async () => {
        const call = behindNested({ pool: 600_000, call: 200 }, (sent) => sent);
        await expect(call).rejects.toMatchObject({ code: 'POOL_TIMEOUT' });
        expect(await ids()).toEqual([]);
      });
    });
  });
}
