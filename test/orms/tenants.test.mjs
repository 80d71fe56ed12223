import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { postgresFactory } from 'nestjs-pool/postgres';
import { poolExtension } from 'nestjs-pool/prisma';
import { ON_POSTGRES } from './orms/index.mjs';
import { clientOn, prismaOnPostgres } from './orms/prisma.mjs';
import { startApp } from './support/app.mjs';
import { ROUTES, TENANTS, useTenants } from './support/tenants.mjs';

const tenants = useTenants();
const options = { timeout: 30_000 };

async function start(test, orm, route) {
  const app = await startApp(orm, { factory: tenants.factory(route), config: { maxTotal: 4 } });
  test.after(() => app.close());
  return app;
}

/** Runs `work` for every tenant, all woken in one tick. */
function forEveryTenant(work) {
  const woken = new Promise((resolve) => setImmediate(resolve));
  return Promise.all(
    TENANTS.map((tenant, index) =>
      tenants.as(tenant, () => woken.then(() => work(tenant, index + 1))),
    ),
  );
}

const ownersOf = (items) => items.filter(Boolean).map(({ tenant }) => tenant);
const findEveryRow = (db) => Promise.all(TENANTS.map((_, index) => db.find(index + 1)));

for (const route of ROUTES) {
  for (const orm of ON_POSTGRES) {
    void describe(`tenants of ${orm.name}, ${route.title}`, () => {
      void it('read their own row and no other', options, async (test) => {
        const { db, pools } = await start(test, orm, route);
        const ways = [
          () => db.items(),
          () => findEveryRow(db),
          () => db.transaction((tx) => tx.items(), 'serializable'),
          () => pools.transaction('db', () => findEveryRow(db), { isolation: 'repeatable read' }),
          () => pools.run('db', () => db.items()),
        ];
        for (const read of ways) {
          const seen = await forEveryTenant(async () => ownersOf(await read()));
          assert.deepEqual(
            seen,
            TENANTS.map((tenant) => [tenant]),
          );
        }
      });

      void it("write their own rows and not another's", options, async (test) => {
        const { db } = await start(test, orm, route);
        await forEveryTenant(async (tenant, id) => {
          await db.add(100 + id, tenant);
          await assert.rejects(async () => await db.add(200 + id, 'another'));
        });
        const added = await tenants.database.query(
          'SELECT tenant FROM items WHERE id > 100 ORDER BY id',
        );
        assert.deepEqual(ownersOf(added), TENANTS);
      });

      void it(
        "cannot use another's transaction, and do not share a lease",
        options,
        async (test) => {
          const { db, pools } = await start(test, orm, route);
          const readAsOther = () => tenants.as('g', () => db.items());
          await assert.rejects(tenants.as('a', () => pools.transaction('db', readAsOther)));
          assert.deepEqual(ownersOf(await tenants.as('a', () => pools.run('db', readAsOther))), [
            'g',
          ]);
        },
      );
    });
  }
}

void it(
  "Prisma's recipe for row-level security holds inside a transaction",
  options,
  async (test) => {
    const factory = postgresFactory({
      connectionString: tenants.database.url,
      options: `-c role=${tenants.role}`,
    });
    const app = await startApp(prismaOnPostgres, { factory });
    test.after(() => app.close());
    const { pool, pools } = app;
    const base = clientOn(pool);
    async function readAs(tenant) {
      async function $allOperations({ args, query }) {
        const set = base.$executeRaw`SELECT set_config('app.tenant', ${tenant}, true)`;
        return (await base.$transaction([set, query(args)]))[1];
      }
      const scoped = base.$extends({ query: { $allModels: { $allOperations } } });
      return ownersOf(await scoped.$extends(poolExtension()).item.findMany());
    }
    await pools.transaction('db', async () => {
      assert.deepEqual(
        await Promise.all(TENANTS.map(readAs)),
        TENANTS.map((tenant) => [tenant]),
      );
      assert.deepEqual(await base.$extends(poolExtension()).item.findMany(), []);
    });
  },
);

void describe("Prisma's batches", () => {
  void it('keep array transactions of one tick apart', options, async (test) => {
    const { prisma } = (await start(test, prismaOnPostgres, ROUTES[0])).db;
    const seen = await forEveryTenant(async () => {
      const results = await prisma.$transaction([prisma.item.findMany(), prisma.item.findMany()]);
      return ownersOf(results.flat());
    });
    assert.deepEqual(
      seen,
      TENANTS.map((tenant) => [tenant, tenant]),
    );
  });

  void it(
    'cross tenants without the extension, so the tests above can fail',
    options,
    async (test) => {
      const prisma = clientOn((await start(test, prismaOnPostgres, ROUTES[0])).pool);
      const seen = await forEveryTenant(() => prisma.item.findUnique({ where: { id: 1 } }));
      assert.equal(ownersOf(seen).length, TENANTS.length);
    },
  );
});
