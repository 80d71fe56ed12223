import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { postgresFactory } from 'nestjs-pool/postgres';
import { ON_POSTGRES } from './orms/index.mjs';
import { startApp } from './support/app.mjs';
import { createDatabase, postgres } from './support/servers.mjs';

/** None of these fails a request on pg.Pool. */
const MIGRATIONS = [
  'ALTER TABLE items ADD note text',
  'ALTER TABLE items ALTER tenant TYPE varchar(50)',
  'ALTER TABLE items DROP note',
  'ALTER TABLE items ALTER id TYPE bigint',
];
const REQUESTS_BETWEEN = 120;
const CALLERS = 6;

/** It puts its values in the text, so it has nothing to cache. */
const inlinesValues = (orm) => orm.name.startsWith('MikroORM');

for (const orm of ON_POSTGRES) {
  void describe(`${orm.name} with the statement cache`, () => {
    void it('serves every request through migrations', { timeout: 120_000 }, async (test) => {
      const database = await createDatabase(postgres);
      const factory = postgresFactory(database.url, { poolPreparedStatements: true });
      const app = await startApp(orm, { factory, config: { maxTotal: 3 } });
      test.after(() => app.close().then(() => database.drop()));
      const { db, pool, pools } = app;

      const write = async (on, id) => {
        await on.add(id, `00${id}`);
        assert.equal((await on.find(id)).tenant, `00${id}`);
      };
      const ways = [
        (id) => write(db, id),
        (id) => db.transaction((tx) => write(tx, id)),
        (id) => pools.transaction('db', () => write(db, id)),
      ];
      const total = (MIGRATIONS.length + 1) * REQUESTS_BETWEEN;
      let sent = 0;
      const caller = async () => {
        while (sent < total) {
          const id = ++sent;
          const migration = MIGRATIONS[id / REQUESTS_BETWEEN - 1];
          if (migration) await database.query(migration);
          await ways[id % ways.length](id);
        }
      };
      await Promise.all(Array.from({ length: CALLERS }, caller));

      const stored = "SELECT count(*)::int FROM items WHERE tenant = '00' || id";
      assert.deepEqual(await database.query(stored), [{ count: total }]);
      const { statementCache, destroyedCount } = pool.stats();
      assert.equal(destroyedCount, 0);
      if (inlinesValues(orm)) return;
      assert.ok(statementCache.hitCount > total / 4, JSON.stringify(statementCache));
      assert.ok(statementCache.resentCount > 0);
    });
  });
}
