import { expect, it } from '@jest/globals';
import { mysql, postgres } from '../integration/postgres-mysql.fixture.js';
import { useApps } from '../integration/sql-app.fixture.js';
import { describeWithServer } from '../support/servers.js';

const WARM_UP_STEPS = 300;
const STEPS = 700;

function heapUsed() {
  globalThis.gc!();
  globalThis.gc!();
  return process.memoryUsage().heapUsed;
}

for (const driver of [postgres, mysql]) {
  describeWithServer(driver.variable, `the memory of transactions on ${driver.name}`, (url) => {
    const start = useApps(driver, () => url);

    it.each([
      { way: 'its hook', schedule: (next) => next() },
      { way: 'its hook, as requiresNew', schedule: (next) => next(), propagation: 'requiresNew' },
      { way: "its hook's timer", schedule: (next) => void setTimeout(() => next()) },
      { way: "its hook's immediate", schedule: (next) => void setImmediate(() => next()) },
    ])(
      'is freed when each starts the next from $way',
      async ({ schedule, propagation }) => {
        const { transact, pools } = await start({ config: { maxTotal: 2 } });
        let before = 0;
        const after = await new Promise<number>((resolve, reject) => {
          const step = (index: number) => {
            const work = async (db) => {
              await db.query('SELECT 1');
              if (index === WARM_UP_STEPS) before = heapUsed();
              if (index === WARM_UP_STEPS + STEPS) resolve(heapUsed());
              else pools.afterCommit('db', () => schedule(() => step(index + 1)));
            };
            transact(work, { propagation }).catch(reject);
          };
          step(0);
        });
        expect((after - before) / STEPS).toBeLessThan(1000);
      },
      60_000,
    );

    it.each(['required', 'nested'])(
      'grows in step with the depth of %s calls',
      async (propagation) => {
        const { transact } = await start();
        const descend = (depth: number) =>
          transact(
            async (db) => {
              await db.query('SELECT 1');
              return depth > 0 ? descend(depth - 1) : heapUsed();
            },
            { propagation },
          );
        const bytesPerCall = async (depth: number) => {
          const before = heapUsed();
          return ((await descend(depth)) - before) / depth;
        };
        await bytesPerCall(200);
        const shallow = await bytesPerCall(500);
        expect(await bytesPerCall(2000)).toBeLessThan(shallow * 1.5);
      },
      60_000,
    );
  });
}
