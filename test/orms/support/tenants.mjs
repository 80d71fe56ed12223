import { AsyncLocalStorage } from 'node:async_hooks';
import { after, before, beforeEach } from 'node:test';
import { postgresFactory } from 'nestjs-pool/postgres';
import { startPgBouncer } from './pgbouncer.mjs';
import { createDatabase, postgres, uniqueName } from './servers.mjs';

export const TENANTS = ['a', "b'; --", 'c\\', '$1', 'none', 'ü"', 'g', 'h'];

export const ROUTES = [
  { title: 'directly', via: 'database' },
  { title: 'directly, for each transaction', via: 'database', sessionScope: 'transaction' },
  { title: 'behind PgBouncer', via: 'bouncer' },
];

/** A table under row-level security, in which the nth tenant owns the row with the id n. */
export function useTenants() {
  const settings = new AsyncLocalStorage();
  const role = uniqueName();
  const fixture = {
    role,
    /** Awaits inside the context, as some ORMs' queries are lazy. */
    with: (given, work) => settings.run(given, async () => await work()),
    as: (tenant, work) => fixture.with({ 'app.tenant': tenant, role }, work),
    factory: ({ via, sessionScope }, options) =>
      postgresFactory(fixture[via].url, {
        session: () => settings.getStore(),
        sessionScope,
        poolPreparedStatements: true,
        ...options,
      }),
  };

  before(async () => {
    fixture.database = await createDatabase(postgres);
    await fixture.database.query(`
      CREATE ROLE ${role};
      GRANT ALL ON items TO ${role};
      ALTER TABLE items ENABLE ROW LEVEL SECURITY;
      CREATE POLICY own_rows ON items USING (tenant = current_setting('app.tenant', true));
    `);
    fixture.bouncer = await startPgBouncer(fixture.database.url);
  });
  beforeEach(async () => {
    await fixture.database.query('DELETE FROM items');
    const insert =
      'INSERT INTO items SELECT id, tenant FROM unnest($1::text[]) WITH ORDINALITY t(tenant, id)';
    await fixture.database.query(insert, [TENANTS]);
  });
  after(async () => {
    await fixture.bouncer?.stop();
    await fixture.database.drop(`DROP ROLE ${role}`);
  });
  return fixture;
}
