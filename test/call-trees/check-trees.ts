import { expect } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import fc from 'fast-check';
import { InjectPooled } from 'nestjs-pool';
import type { Driver } from '../integration/postgres-mysql.fixture.js';
import { dropInFor } from '../integration/sql-app.fixture.js';
import { startContext } from '../nest/start-app.js';
import type { Dialect } from './dialects.js';
import { MAX_WAIT_MILLIS, PERFORMERS } from './performers.js';
import { pause, type Performer, tenants, type TreeApp, TreeRun } from './tree-run.js';
import { callTrees, describeTree, type Choices, type Node } from './trees.js';

export const SEED = Number(process.env.POOL_SEED ?? 1);
const LIMIT_MILLIS = 20_000;

/** Anything else, such as a TypeError or a driver's complaint, is a fault of the library. */
const EXPECTED = [
  ...['thrown', 'TRANSACTION_ABORTED', 'LEASE_ENDED', 'SESSION_MISMATCH'],
  ...['POOL_TIMEOUT', 'POOL_EXHAUSTED', '23505', '25P02', 'ER_DUP_ENTRY'],
  // Parallel ORM transactions that join one can release each other's savepoints.
  ...['3B001', 'ER_SP_DOES_NOT_EXIST'],
];

@Injectable()
class Repository {
  constructor(@InjectPooled('db') readonly db: any) {}
}

export interface TreeSetup {
  driver: Driver;
  dialect: Dialect;
  /** The factory's URL or config. */
  source: unknown;
  maxTotal: number;
  sessionScope?: 'connection' | 'transaction';
  /** Gives the stored rows and deletes them, save for row 0, which `duplicate` runs into. */
  takeRows(): Promise<{ id: number; n: number | null }[]>;
  /** What the server was sent, for the report of a failure. */
  log?: string[];
  /** Called before each tree, with a seed of that tree's own. */
  beforeTree?(seed: number, app: TreeApp): unknown;
  /** Whether a fault of the tree that has just run is one that the docs allow for. */
  excuses?(fault: string): boolean;
  /** Further kinds of node: how to draw them, what they do, and the error codes that they lead to. */
  more?: { choices: Choices; performers: Record<string, Performer>; errors: string[] };
}

export async function startTreeApp({ driver, dialect, source, maxTotal, sessionScope }: TreeSetup) {
  const session = () => ({ 'app.tenant': tenants.getStore() });
  const factory = driver.factory(source, dialect.isPostgres ? { session, sessionScope } : {});
  const config = { maxTotal, initialSize: maxTotal };
  const started = await startContext({ db: { factory, config }, providers: [Repository] });
  const { pools, db: pool, close } = started;
  // Isolated calls can starve each other, and only a limit ends that.
  await pool.reconfigure({ maxWaitMillis: MAX_WAIT_MILLIS });
  return {
    pools,
    pool,
    dialect,
    close,
    orm: dropInFor(driver, pool),
    injected: started.app.get(Repository).db,
    transaction: driver.transaction,
    run: (work, options) => pools.run('db', work, options),
    transact: (work, options) => pools.transaction('db', work, options),
  };
}

/** Whether the tree ends and gives back every lease. */
async function ends(run: TreeRun, tree: Node) {
  let isFinished = false;
  void run.finish(tree).then(() => (isFinished = true));
  const deadline = performance.now() + LIMIT_MILLIS;
  while (performance.now() < deadline) {
    await pause(2);
    if (isFinished && run.app.pool.holders().length === 0) return true;
  }
  return false;
}

/** Runs seeded trees, and fails at the first whose rows are not what its calls were told. */
export async function checkTrees(setup: TreeSetup, parameters: fc.Parameters<[Node, number]>) {
  const { more } = setup;
  const expected = [...EXPECTED, ...(more?.errors ?? [])];
  let app: Awaited<ReturnType<typeof startTreeApp>> | undefined;
  let [lastId, asked, stored] = [0, 0, 0];

  const property = fc.asyncProperty(callTrees(more?.choices), fc.nat(), async (tree, seed) => {
    app ??= await startTreeApp(setup);
    await setup.beforeTree?.(seed, app);
    const run = new TreeRun(app, { ...PERFORMERS, ...more?.performers }, () => ++lastId);
    if (!(await ends(run, tree))) {
      run.ledger.note('the tree did not end, or left a lease behind');
      await app.close();
      app = undefined;
    }

    const rows = await setup.takeRows();
    asked += run.ledger.writeCount;
    stored += rows.length;
    const happened = new Map(rows.map(({ id, n }) => [id, n]));
    for (const id of run.firedHooks) happened.set(id, null);
    const unexpected = run.errors.filter(
      ({ code, message }) => !expected.includes(code ?? message),
    );
    const faults = [
      ...run.ledger.faults(happened).filter((fault) => !setup.excuses?.(fault)),
      ...new Set(unexpected),
    ];
    if (faults.length === 0) return;
    const details = faults.map((fault) => fault.stack ?? fault);
    throw new Error([...details, '', describeTree(tree), '', ...(setup.log ?? [])].join('\n'));
  });
  try {
    await fc.assert(property, { includeErrorInReport: true, ...parameters });
  } finally {
    await app?.close();
  }
  // A library that refused everything would keep the promise too.
  expect(stored).toBeGreaterThan(asked / 6);
}
