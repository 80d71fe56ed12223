import { afterEach, beforeEach, expect } from '@jest/globals';
import {
  type Driver,
  mysql,
  postgres,
  useDatabase,
} from '../integration/postgres-mysql.fixture.js';
import { useApps } from '../integration/sql-app.fixture.js';
import { CancelRelay } from '../support/cancel-relay.js';
import { until } from '../support/until.js';

export const DRIVERS = [postgres, mysql];
export const CANCELLED = { code: 'CALL_CANCELLED' };

/**
 * A statement that takes that long. Unlike a bare SLEEP(), it fails on MySQL when it is killed.
 * Cancel one at a time: MariaDB's sleepers share a mutex, which can stall a kill past its limit.
 */
export const sleepSql = (driver: Driver, seconds = 25) =>
  driver === postgres
    ? `SELECT 1 AS done FROM pg_sleep(${seconds})`
    : `SELECT 1 AS done FROM (SELECT 1 AS a UNION SELECT 2) AS slow WHERE SLEEP(${seconds / 2} + a * 0) = 0`;

export const sleepingSql = (driver: Driver, id: number) =>
  driver === postgres
    ? driver.sql.sleeping(id)
    : `SELECT 1 FROM information_schema.PROCESSLIST WHERE ID = ${id} AND STATE = 'User sleep'`;

/** Runs `work` as a cancellable block. `outcome` is its result, or its error. */
export function startCancellable(pools, work: () => unknown) {
  const controller = new AbortController();
  const outcome: Promise<any> = pools
    .cancellable(work, { signal: controller.signal })
    .catch((error) => error);
  return { outcome, cancel: () => controller.abort() };
}

/** Gives a suite a table, and apps whose pool reaches it through a relay that can hold up cancels. */
export function useCancelling(driver: Driver, url: string) {
  const server = useDatabase(driver, url);
  const startApp = useApps(driver, () => suite.relay.url);
  const suite = {
    server,
    relay: undefined as unknown as CancelRelay,
    slow: sleepSql(driver),
    isSleeping: async (id: number) =>
      (await driver.rows(server.admin, sleepingSql(driver, id))).length > 0,

    async start(options?) {
      const app = await startApp(options);
      const id = await server.sessionId(app.orm);
      return {
        ...app,
        id,
        cancellable: (work: () => unknown) => startCancellable(app.pools, work),
        sleeping: () => until(async () => expect(await suite.isSleeping(id)).toBe(true)),
        /** The statement is gone, and the same session serves the next caller. */
        async expectKept() {
          expect(await server.sessionId(app.orm)).toBe(id);
          expect(await suite.isSleeping(id)).toBe(false);
        },
      };
    },
  };
  beforeEach(async () => {
    suite.relay = await CancelRelay.start(url);
  });
  afterEach(() => suite.relay.close());
  return suite;
}
