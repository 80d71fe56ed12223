import { beforeAll, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { openSandbox, type Sandbox } from 'nestjs-pool/testing';
import { checkTrees, SEED, startTreeApp, type TreeSetup } from '../call-trees/check-trees.js';
import { mysqlDialect, postgresDialect } from '../call-trees/dialects.js';
import { PERFORMERS } from '../call-trees/performers.js';
import { type Performer, TreeRun } from '../call-trees/tree-run.js';
import { callTrees, describeTree } from '../call-trees/trees.js';
import { mysql, postgres, useDatabase } from '../integration/postgres-mysql.fixture.js';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { useWarnings } from './sandbox.fixture.js';

const TREES = Number(process.env.POOL_TREES ?? 30);

/** Without races a tree has one outcome. What commits on MySQL is refused in a sandbox, and left out. */
const IN_SERIES: Record<string, Performer> = {
  ...PERFORMERS,
  parallel: PERFORMERS.series!,
  forget: PERFORMERS.swallow!,
  late: PERFORMERS.swallow!,
  pause() {},
  stream: (run, node, site) => PERFORMERS.stream!(run, { ...node, child: { kind: 'pause' } }, site),
  'hidden end': (run, node, site) =>
    run.app.dialect.isPostgres && PERFORMERS['hidden end']!(run, node, site),
};

const timeoutsOf = ({ errors }) => errors.filter((code) => code === 'POOL_TIMEOUT').length;

for (const driver of [postgres, mysql]) {
  describeWithServer(driver.variable, `call trees in a sandbox on ${driver.name}`, (url) => {
    const server = useDatabase(driver, url);
    const warnings = useWarnings();
    const { schema, table } = server;
    const dialect = driver === postgres ? postgresDialect(table) : mysqlDialect(table, schema);
    const rowsOf = (db) => driver.rows(db, `SELECT id, n FROM ${table} WHERE id > 0 ORDER BY id`);
    if (driver === mysql)
      beforeAll(() => server.admin.query(`CREATE PROCEDURE ${schema}.rolls_back() ROLLBACK`));

    it.each([1, 3])(
      'hold what their calls were told, and store nothing, on a pool of %i',
      async (maxTotal) => {
        let [pool, sandbox] = [] as unknown as [any, Sandbox];
        let excused = 0;
        await server.insert(server.admin, 0);
        await checkTrees(
          {
            driver,
            dialect,
            source: url,
            maxTotal,
            async beforeTree(_, app) {
              warnings.length = 0;
              sandbox = await openSandbox((pool = app.pool));
            },
            async takeRows() {
              const rows = await pool.use(rowsOf, { maxWaitMillis: 10_000 });
              await sandbox.close();
              expect(await rowsOf(server.admin)).toEqual([]);
              if (warnings.length > 0) excused++;
              return rows;
            },
            excuses: (fault) => warnings.length > 0 && /^write \d+ was lost$/.test(fault),
            more: {
              choices: () => [],
              performers: {},
              errors: ['SANDBOX_REFUSED', 'ER_XAER_RMFAIL'],
            },
          },
          { seed: SEED * 10 + maxTotal, numRuns: TREES, endOnFailure: true },
        );
        expect(excused).toBeLessThan(TREES / 3);
      },
      TREES * 4000,
    );

    it(
      'give the same errors, hooks and rows as outside one, when they have no races',
      async () => {
        const setup = { driver, dialect, source: url, maxTotal: 6 } as TreeSetup;
        const [real, sandboxed] = [await startTreeApp(setup), await startTreeApp(setup)];
        // A check that is slow to answer would time a borrow out.
        real.pool.reconfigure({ testOnBorrow: false, validateAfterInactivityMillis: -1 });
        if (driver === mysql)
          real.orm.pool.on('connection', (db) => db.query('SET innodb_lock_wait_timeout = 1'));
        await server.insert(server.admin, 0);
        let compared = 0;

        async function play(app, tree) {
          let lastId = 0;
          const run = new TreeRun(app, IN_SERIES, () => ++lastId);
          await run.finish(tree);
          await until(() => expect(app.pool.holders()).toEqual([]));
          const errors = run.errors.map(({ code, message }) => code ?? message);
          return { errors, hooks: [...run.firedHooks], rows: await app.pool.use(rowsOf) };
        }

        async function playBoth(tree, triesLeft = 2) {
          const outside = await play(real, tree);
          await server.admin.query(`DELETE FROM ${table} WHERE id > 0`);
          warnings.length = 0;
          const sandbox = await openSandbox(sandboxed.pool);
          const inside = await play(sandboxed, tree).finally(sandbox.close);
          // On a busy machine, a wait that would have ended can time out.
          const isLate = timeoutsOf(inside) !== timeoutsOf(outside) && triesLeft > 0;
          return isLate ? playBoth(tree, triesLeft - 1) : { outside, inside };
        }

        const property = fc.asyncProperty(callTrees(), async (tree) => {
          const { outside, inside } = await playBoth(tree);
          // A sandbox has no locks between connections.
          if (outside.errors.includes('ER_LOCK_WAIT_TIMEOUT')) return;
          // It has said that a rollback took with it what was written apart from that transaction.
          if (warnings.length > 0)
            expect(outside.rows).toEqual(expect.arrayContaining(inside.rows));
          else compared++;
          const rows = warnings.length > 0 ? outside.rows : inside.rows;
          const shape = describeTree(tree);
          expect({ shape, ...inside, rows }).toEqual({ shape, ...outside });
        });
        const parameters = { seed: SEED, numRuns: TREES, endOnFailure: true };
        await fc.assert(property, { ...parameters, includeErrorInReport: true });
        expect(compared).toBeGreaterThan(TREES / 2);
      },
      TREES * 4000,
    );
  });
}
