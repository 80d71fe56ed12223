import assert from 'node:assert/strict';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { describe, it } from 'node:test';
import { GenericObjectPool } from 'nestjs-pool/core';
import { createPgPool, postgresFactory, transaction } from 'nestjs-pool/postgres';
import copy from 'pg-copy-streams';
import Cursor from 'pg-cursor';
import { postgres } from './support/servers.mjs';
import { ROUTES, useTenants } from './support/tenants.mjs';

const tenants = useTenants();
const WHO = `SELECT coalesce(current_setting('app.tenant', true), '') AS tenant,
  coalesce(current_setting('app.user', true), '') AS "user", current_user = session_user AS "isLogin"`;
const NOBODY = { tenant: '', user: '', isLogin: true };
const A = { tenant: 'a', user: '', isLogin: false };

const who = async (db, query = WHO) => (await db.query(query)).rows[0];
const behaviour = (title, test) => void it(title, { timeout: 30_000 }, test);

function start(test, route, options) {
  const pool = new GenericObjectPool(tenants.factory(route, options), { maxTotal: 1 });
  test.after(() => pool.close());
  return { pool, asA: (work) => tenants.as('a', () => pool.use(work)) };
}

for (const route of ROUTES) {
  void describe(`a session, ${route.title}`, () => {
    behaviour("has none of the last borrower's settings", async (test) => {
      const { pool, asA } = start(test, route);
      const first = await tenants.with({ 'app.user': 7, 'app.tenant': 'x' }, () => pool.use(who));
      assert.deepEqual(first, { tenant: 'x', user: '7', isLogin: true });
      assert.deepEqual(await asA(who), A);
      assert.deepEqual(await pool.use(who), NOBODY);
    });

    behaviour("is not used by another tenant's code that was handed the client", async (test) => {
      const client = await tenants.as('a', () => createPgPool(start(test, route).pool).connect());
      await assert.rejects(
        tenants.as('g', () => who(client)),
        { code: 'SESSION_MISMATCH' },
      );
      assert.deepEqual(await tenants.as('a', () => who(client)), A);
      client.release();
    });

    behaviour('is that of the borrower that waited, not of the one that returned', async (test) => {
      const { pool, asA } = start(test, route);
      const lease = await tenants.as('g', () => pool.borrow());
      const waiting = asA(who);
      await tenants.as('g', () => lease.release());
      assert.deepEqual(await waiting, A);
    });

    behaviour('lasts through rollbacks, savepoints, chains and errors', async (test) => {
      const { asA } = start(test, route);
      const steps = [
        'BEGIN',
        'SAVEPOINT s',
        'ROLLBACK TO s',
        'COMMIT AND CHAIN',
        'ROLLBACK AND CHAIN',
        'SELECT 1; COMMIT AND CHAIN',
        'ROLLBACK',
        'BEGIN; SELECT 1; COMMIT',
        '/* ; */ BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1',
        'COMMIT',
        '',
      ];
      await asA(async (db) => {
        for (const step of steps) {
          await db.query(step);
          assert.deepEqual([step, await who(db)], [step, A]);
        }
        await assert.rejects(db.query('SELECT 1; SELEKT'), { code: '42601', position: '11' });
        await assert.rejects(
          transaction(db, (tx) => tx.query('SELECT 1 / $1', [0])),
          { code: '22012' },
        );
        assert.deepEqual(await who(db), A);
        await db.query('BEGIN');
      });
      assert.deepEqual(await asA(who), A);
    });

    behaviour('covers cursors, and statements that nobody waited for', async (test) => {
      const { asA } = start(test, route);
      const read = await asA(async (db) => {
        const cursor = db.query(new Cursor('SELECT id FROM items'));
        const rows = await cursor.read(100);
        await cursor.close();
        return rows;
      });
      assert.deepEqual(read, [{ id: 1 }]);

      const late = [];
      await asA((db) => void late.push(who(db), who(db)));
      assert.deepEqual(await Promise.all(late), [A, A]);
    });

    behaviour('commits a lone write before it resolves', async (test) => {
      const { asA } = start(test, route);
      await asA(async (db) => {
        assert.equal((await db.query("INSERT INTO items VALUES (20, 'a')")).rowCount, 1);
        assert.equal((await tenants.database.ids()).at(-1), 20);
        assert.equal((await db.query('INSERT INTO items VALUES ($1, $2)', [21, 'a'])).rowCount, 1);
        assert.equal((await tenants.database.ids()).at(-1), 21);
      });
    });

    behaviour('covers COPY', async (test) => {
      const { asA } = start(test, route);
      await tenants.database.query(`DROP TABLE IF EXISTS copied;
        CREATE TABLE copied (id integer, tenant text DEFAULT current_setting('app.tenant'));
        GRANT ALL ON copied TO PUBLIC`);
      await asA(async (db) => {
        assert.equal(await text(db.query(copy.to('COPY items TO STDOUT'))), '1\ta\n');
        await assert.rejects(text(db.query(copy.to('COPY missing TO STDOUT'))), { code: '42P01' });
        await pipeline(['7\n'], db.query(copy.from('COPY copied (id) FROM STDIN')));
      });
      assert.deepEqual(await tenants.database.query('TABLE copied'), [{ id: 7, tenant: 'a' }]);
    });

    behaviour('is put back after a resetQuery', async (test) => {
      const { pool, asA } = start(test, route, { resetQuery: 'DISCARD ALL' });
      assert.deepEqual([await asA(who), await asA(who)], [A, A]);
      assert.equal(pool.stats().createdCount, 1);
    });

    behaviour('fails only the borrower whose settings the server refuses', async (test) => {
      const { pool, asA } = start(test, route);
      await asA(who);
      for (const query of [WHO, { text: `${WHO} WHERE $1`, values: [true] }]) {
        const call = tenants.with({ role: 'missing' }, () => createPgPool(pool).query(query));
        await assert.rejects(call, /role "missing" does not exist/);
        assert.deepEqual(await asA(who), A);
      }
    });

    behaviour('quotes the schemas of a search_path', async (test) => {
      const { pool } = start(test, route);
      await tenants.database.query('CREATE SCHEMA IF NOT EXISTS "x"", public"');
      const query = 'SELECT current_schemas(false)::text[] AS schemas';
      const found = await tenants.with({ search_path: ['x", public'] }, () =>
        pool.use((db) => who(db, query)),
      );
      assert.deepEqual(found.schemas, ['x", public']);
    });
  });
}

void describe('a session on the connection', () => {
  const CHANGES = [
    "SET app.tenant = 'g'",
    '/* why */ SELECT 1; set app."user" TO \'ann\'',
    'RESET ROLE',
    'RESET ALL',
    'DISCARD ALL',
    "SELECT set_config('app.tenant', 'g', false)",
    { name: 'switch', text: "SELECT set_config('app.tenant', $1, false)", values: ['g'] },
    "DO $$ BEGIN SET app.tenant = 'g'; END $$",
    "BEGIN; SET app.tenant = 'g'; COMMIT; SELECT 1 / 0",
  ];

  behaviour("is put back after a borrower's own change", async (test) => {
    const { asA } = start(test, ROUTES[0]);
    // A named statement has no text on the wire the second time.
    for (const change of CHANGES.flatMap((change) => [change, change])) {
      await asA((db) => db.query(change).catch((error) => assert.equal(error.code, '22012')));
      assert.deepEqual([change, await asA(who)], [change, A]);
    }
  });

  behaviour('sends nothing when it already matches', async (test) => {
    const { pool, asA } = start(test, ROUTES[0]);
    const client = await asA(async (db) => (await who(db), db));
    const count = test.mock.method(client.connection, 'bind').mock;
    const same = { ROLE: tenants.role, 'app.tenant': 'a', other: null };
    await tenants.with(same, () => pool.use(() => {}));
    assert.equal(count.callCount(), 0);
    await tenants.as('g', () => pool.use(() => {}));
    assert.equal(count.callCount(), 1);
  });
});

void describe('a session for each transaction', () => {
  behaviour('leaves nothing for the other clients of PgBouncer', async (test) => {
    const { asA } = start(test, ROUTES[2]);
    const other = await postgres.connect(tenants.bouncer.url);
    test.after(() => other.end());
    await asA(async (db) => {
      for (let round = 0; round < 5; round++) {
        assert.deepEqual(await who(db), A);
        assert.deepEqual(await other.query(WHO), [NOBODY]);
      }
    });
  });

  behaviour('covers a named statement, also one that first failed to parse', async (test) => {
    const { asA } = start(test, ROUTES[1]);
    const later = { name: 'later', text: 'SELECT tenant FROM items, later' };
    await assert.rejects(
      asA((db) => db.query(later)),
      { code: '42P01' },
    );
    await tenants.database.query('CREATE VIEW later AS SELECT; GRANT ALL ON later TO PUBLIC');
    for (let round = 0; round < 2; round++) {
      assert.deepEqual((await asA((db) => db.query(later))).rows, [{ tenant: 'a' }]);
    }
  });

  behaviour('refuses a text that goes on after its transaction has ended', async (test) => {
    const { asA } = start(test, ROUTES[2]);
    await asA(async (db) => {
      await assert.rejects(db.query('BEGIN; COMMIT; SELECT * FROM items'), /Send them separately/);
      const quoted =
        "SELECT '; commit; x', $a$; end; x$a$, CASE WHEN true THEN 1 END; -- ; commit; x";
      assert.equal((await db.query(quoted)).rowCount, 1);
    });
  });

  behaviour("is refused in pg's pipeline mode", async (test) => {
    const config = { connectionString: tenants.database.url, pipeline: true };
    const pool = new GenericObjectPool(
      postgresFactory(config, { session() {}, sessionScope: 'transaction' }),
    );
    test.after(() => pool.close());
    await assert.rejects(pool.use(who), /pipeline mode/);
  });
});
