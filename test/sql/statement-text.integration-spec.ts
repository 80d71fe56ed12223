import { describe, expect, it } from '@jest/globals';
import { mysql, postgres, useDatabase } from '../integration/postgres-mysql.fixture.js';
import { ormTransaction, useApps } from '../integration/sql-app.fixture.js';
import { describeWithServer } from '../support/servers.js';
import { outcomeOf, useDriverPools, withClient } from './sql.fixture.js';

const OUTSIDE = {
  'the drop-in': ({ orm }, work) => work(orm),
  "a drop-in's client": ({ orm }, work) => withClient(orm, work),
  'a handle': ({ run }, work) => run(work),
  'the drop-in in a pooled call': ({ run, orm }, work) => run(() => work(orm)),
};
const INSIDE = {
  'a handle in a transaction': ({ transact }, work) => transact(work),
  'the drop-in in a transaction': ({ transact, orm }, work) => transact(() => work(orm)),
  "an ORM's transaction": ({ orm }, work) => ormTransaction(orm, work),
};

/** Twice this many characters are 10 MB. */
const PAIRS = 5_000_000;
const LONG_TEXTS = {
  [postgres.name]: {
    escapes: () => `/* app */ SELECT length(E'${'\\"'.repeat(PAIRS)}') AS n`,
    'doubled quotes': () => `/* app */ SELECT length('${"''".repeat(PAIRS)}') AS n`,
    'key words': () => `SELECT length(E'\\\\${'; end'.repeat(PAIRS / 2.5)}') / 2 AS n`,
    'dollar signs': () => `-- app\nSELECT length($a$${'$;'.repeat(PAIRS)}$a$) / 2 AS n`,
    'a comment': () => `/* ${'*;'.repeat(PAIRS)} */ SELECT ${PAIRS} AS n`,
  },
  [mysql.name]: {
    escapes: () => `/* app */ SELECT length('${'\\"'.repeat(PAIRS)}') AS n`,
    'escapes in double quotes': () => `# app\nSELECT length("${"\\'".repeat(PAIRS)}") AS n`,
    'doubled quotes': () => `/* app */ SELECT length('${"''".repeat(PAIRS)}') AS n`,
    'a comment': () => `/* ${'*;'.repeat(PAIRS)} */ SELECT ${PAIRS} AS n`,
  },
};

for (const driver of [postgres, mysql]) {
  describeWithServer(driver.variable, `the text of a statement on ${driver.name}`, (url) => {
    const server = useDatabase(driver, url);
    const start = useApps(driver, () => url);
    const driverPool = useDriverPools(driver, url);
    const { table, ids } = server;

    /** What a text does to a table that has the row 9. */
    async function effectOf(text: string, lend: (work) => Promise<unknown>) {
      await server.insert(server.admin, 9);
      const outcome = await outcomeOf(lend((db) => db.query(text.replaceAll('items', table))));
      const stored = await ids();
      await server.admin.query(`DELETE FROM ${table}`);
      return { outcome, stored };
    }

    async function expectAsOnTheDriver(text: string, ways: Record<string, any>) {
      const context = await start();
      const theirs = driverPool();
      const expected = await effectOf(text, (work) => work(theirs));
      for (const [way, lend] of Object.entries(ways)) {
        const effect = await effectOf(text, (work) => lend(context, work));
        expect({ way, ...effect }).toEqual({ way, ...expected });
      }
    }

    describe.each(Object.entries(LONG_TEXTS[driver.name]!))('with 10 MB of %s', (_, make) => {
      const expectToRun = async (factory) => {
        const { orm, transact } = await start({ factory });
        const text = make();
        const send = async (db) => Number((await driver.rows(db, text))[0].n);
        expect(await send(orm)).toBe(PAIRS);
        const queued = await transact((db) => Promise.all([db.query('SELECT 1'), send(db)]));
        expect(queued[1]).toBe(PAIRS);
      };

      it('runs alone, and behind another in a transaction', () => expectToRun(driver.factory(url)));

      if (driver === postgres) {
        it('runs with tenant settings for each transaction', () => {
          const session = () => ({ 'app.tenant': 'a' });
          return expectToRun(driver.factory(url, { session, sessionScope: 'transaction' }));
        });
      }
    });

    if (driver === postgres) {
      it.each([
        'SET TRANSACTION READ ONLY; INSERT INTO items VALUES (1)',
        'SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; INSERT INTO items VALUES (1); SELECT 1 / 0',
        'INSERT INTO items VALUES (1); INSERT INTO items VALUES (1); COMMIT',
        'INSERT INTO items VALUES (1); ROLLBACK',
        'INSERT INTO items VALUES (1); BEGIN; INSERT INTO items VALUES (2); ROLLBACK',
        'INSERT INTO items VALUES (1); COMMIT; INSERT INTO items VALUES (2); SELECT 1 / 0',
        'BEGIN; INSERT INTO items VALUES (1); COMMIT; SELEC 1',
        'BEGIN; INSERT INTO items VALUES (1); COMMIT',
      ])('keeps the implicit transaction of %j', (text) => expectAsOnTheDriver(text, OUTSIDE));

      it.each([
        '/* a /* b */ ; COMMIT; */ DELETE FROM items',
        "DELETE FROM items WHERE '; COMMIT' <> ''",
        "DELETE FROM items WHERE $é$; COMMIT; $é$ <> ''",
        'DO $$ BEGIN DELETE FROM items; END $$',
        'DELETE FROM items RETURNING 1 AS "; ROLLBACK"',
      ])('finds no command in %j', (text) => expectAsOnTheDriver(text, { ...OUTSIDE, ...INSIDE }));
    } else {
      // Only MariaDB has such blocks. MySQL must get them too, and refuse them.
      it.each([
        'begin not atomic delete from items; end',
        'BEGIN /* block */ NOT ATOMIC DELETE FROM items; END',
        'BEGIN NOT ATOMIC DELETE FROM items; INSERT INTO items (id) VALUES (1); END;',
      ])('takes no block for a BEGIN: %j', async (text) => {
        // With no schema in its name, the table is one word like the rest.
        const inSchema = Object.assign(new URL(url), { pathname: server.schema }).href;
        const context = await start({ factory: driver.factory(inSchema) });
        const expected = await effectOf(text, (work) => work(server.admin));
        for (const [way, lend] of Object.entries<any>({ ...OUTSIDE, ...INSIDE })) {
          const effect = await effectOf('', () => lend(context, (db) => db.query(text)));
          expect({ way, ...effect }).toEqual({ way, ...expected });
        }
      });

      it.each([
        "DELETE FROM items WHERE '\\'; COMMIT' <> ''",
        'DELETE FROM items # ; COMMIT',
        '/* ; COMMIT; */ DELETE FROM items',
        'BEGIN nonsense',
        'COMMIT nonsense',
      ])('finds no command in %j', (text) => expectAsOnTheDriver(text, { ...OUTSIDE, ...INSIDE }));

      it('is read under the same sql_mode after resetSession', async () => {
        const { run } = await start({ factory: driver.factory(url, { resetSession: true }) });
        const modes = async (db) => (await driver.rows(db, 'SELECT @@sql_mode AS modes'))[0].modes;
        const expected = await modes(driverPool());
        expect(expected).toContain('IGNORE_SPACE');
        expect([await run(modes), await run(modes)]).toEqual([expected, expected]);
      });
    }
  });
}
