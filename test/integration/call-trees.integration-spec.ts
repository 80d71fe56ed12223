import { beforeAll, it } from '@jest/globals';
import { CANCELLING } from '../call-trees/cancelling.js';
import { checkTrees, SEED } from '../call-trees/check-trees.js';
import { mysqlDialect, postgresDialect } from '../call-trees/dialects.js';
import { describeWithServer } from '../support/servers.js';
import { mysql, postgres, useDatabase } from './postgres-mysql.fixture.js';

const TREES = Number(process.env.POOL_TREES ?? 60);

for (const driver of [postgres, mysql]) {
  describeWithServer(driver.variable, `random call trees on ${driver.name}`, (url) => {
    const server = useDatabase(driver, url);
    const { schema, table } = server;
    if (driver === mysql)
      beforeAll(() => server.admin.query(`CREATE PROCEDURE ${schema}.rolls_back() ROLLBACK`));

    it.each([
      [1, 'no call'],
      [2, 'no call'],
      [3, 'no call'],
      [4, 'no call'],
      [3, 'some calls'],
    ] as const)(
      'store what their calls were told, and end, on a pool of %i with %s cancelled',
      async (maxTotal, cancelled) => {
        await server.insert(server.admin, 0);
        await checkTrees(
          {
            driver,
            dialect: driver === postgres ? postgresDialect(table) : mysqlDialect(table, schema),
            source: url,
            maxTotal,
            sessionScope: maxTotal % 2 === 0 ? 'transaction' : 'connection',
            more: cancelled === 'some calls' ? CANCELLING : undefined,
            async takeRows() {
              const rows = await driver.rows(
                server.admin,
                `SELECT id, n FROM ${table} WHERE id > 0`,
              );
              await server.admin.query(`DELETE FROM ${table} WHERE id > 0`);
              return rows;
            },
          },
          // A real server's timing does not repeat, so shrinking would lead nowhere.
          { seed: SEED * 10 + maxTotal, numRuns: TREES, endOnFailure: true },
        );
      },
      TREES * 2000,
    );
  });
}
