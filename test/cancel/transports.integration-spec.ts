import { afterAll, beforeAll, expect, it } from '@jest/globals';
import { type Driver, mysql, postgres } from '../integration/postgres-mysql.fixture.js';
import { useApps } from '../integration/sql-app.fixture.js';
import { describeWithServer } from '../support/servers.js';
import { ThrowawayMysql } from '../support/throwaway-mysql.js';
import { ThrowawayPostgres } from '../support/throwaway-postgres.js';
import { until } from '../support/until.js';
import { CANCELLED, sleepingSql, sleepSql, startCancellable } from './fixture.js';

function cancelsOver(driver: Driver, server: () => any, transports: Record<string, () => object>) {
  const start = useApps(driver, () => undefined);

  it.each(Object.keys(transports))('stops a statement over %s', async (transport) => {
    const { pools, orm } = await start({ factory: driver.factory(transports[transport]!()) });
    const idOf = async () => (await driver.rows(orm, driver.sql.sessionId))[0].id;
    const id = await idOf();
    const call = startCancellable(pools, () => orm.query(sleepSql(driver)));
    await until(async () => expect(await server().query(sleepingSql(driver, id))).toHaveLength(1));
    call.cancel();
    expect(await call.outcome).toMatchObject(CANCELLED);
    expect(await idOf()).toBe(id);
  });
}

// These start servers of their own, with the programs that came with those.
describeWithServer('DATABASE_URL', 'cancelling on PostgreSQL', () => {
  let server: ThrowawayPostgres;
  beforeAll(async () => {
    server = await ThrowawayPostgres.start({ tls: true });
    await server.query("CREATE ROLE app LOGIN PASSWORD 'secret'");
  }, 120_000);
  afterAll(() => server.stop());
  const login = () => ({ port: new URL(server.url).port, database: 'postgres' });

  cancelsOver(postgres, () => server, {
    TLS: () => ({
      ...login(),
      host: 'localhost',
      user: 'app',
      password: 'secret',
      ssl: { ca: server.ca },
    }),
    'a Unix socket': () => ({ ...login(), host: server.socketDirectory, user: 'postgres' }),
  });
});

describeWithServer('MYSQL_URL', 'cancelling on MySQL', () => {
  let server: ThrowawayMysql;
  beforeAll(async () => {
    server = await ThrowawayMysql.start();
  }, 120_000);
  afterAll(() => server.stop());

  cancelsOver(mysql, () => server, {
    TLS: () => ({ uri: server.url, ssl: { ca: server.ca } }),
    'a Unix socket': () => ({ socketPath: server.socketPath, user: 'root' }),
  });
});
