import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import fc from 'fast-check';
import { InjectPooled } from 'nestjs-pool';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { callTrees, TreeRun } from './call-trees.fixture.js';
import { mysql, postgres, useDatabase } from './postgres-mysql.fixture.js';
import { useApps } from './sql-app.fixture.js';

const TREES = Number(process.env.POOL_TREES ?? 60);
const SEED = Number(process.env.POOL_SEED ?? 1);
/** Anything else, such as a TypeError or a driver's complaint, is a fault of the library. */
const EXPECTED =
  /^(?:thrown|TRANSACTION_ABORTED|LEASE_ENDED|POOL_TIMEOUT|POOL_EXHAUSTED|23505|25P02|ER_DUP_ENTRY)$/;

@Injectable()
class Repository {
  constructor(@InjectPooled('db') readonly db: any) {}
}

for (const driver of [postgres, mysql]) {
  describeWithServer(driver.variable, `random call trees on ${driver.name}`, (url) => {
    const server = useDatabase(driver, url);
    const start = useApps(driver, () => url);

    it.each([1, 2, 3, 4])(
      'store what their calls were told, and end, on a pool of %i',
      async (maxTotal) => {
        const context = await start({
          providers: [Repository],
          config: { maxTotal, initialSize: maxTotal },
        });
        // Isolated calls can starve each other, and only a limit ends that.
        await context.pool.reconfigure({ maxWaitMillis: 250 });
        const injected = context.app.get(Repository).db;
        const app = {
          ...context,
          injected,
          transaction: driver.transaction,
          insert: server.insert,
        };
        await server.insert(server.admin, 0);
        let [lastId, stored] = [0, 0];

        const property = fc.asyncProperty(callTrees, async (tree) => {
          const run = new TreeRun(app, () => ++lastId);
          await run.finish(tree);
          await until(() => expect(context.pool.holders()).toEqual([]));
          const ids = await server.ids();
          stored += ids.length - 1;
          await server.admin.query(`DELETE FROM ${server.table} WHERE id > 0`);
          expect(run.faults(ids)).toEqual([]);
          expect(run.errors.filter((error) => !EXPECTED.test(error.code ?? error.message))).toEqual(
            [],
          );
        });
        await fc.assert(property, {
          seed: SEED * 10 + maxTotal,
          numRuns: TREES,
          timeout: 20_000,
          endOnFailure: true,
        });
        // A library that refused everything would keep the promise too.
        expect(stored).toBeGreaterThan(lastId / 5);
      },
      TREES * 1000,
    );
  });
}
