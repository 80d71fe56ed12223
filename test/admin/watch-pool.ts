import { afterEach, beforeEach, jest } from '@jest/globals';
import { reportOn } from '../../lib/admin/report/pool-report.js';
import { PoolMonitor } from '../../lib/admin/watch/pool-monitor.js';

const cleanUps: (() => unknown)[] = [];
beforeEach(() => void jest.useFakeTimers());
afterEach(async () => {
  const cleaned = Promise.all(cleanUps.splice(0).map((cleanUp) => cleanUp()));
  await jest.advanceTimersByTimeAsync(60_000);
  await cleaned;
  jest.useRealTimers();
});

export const pass = (millis: number) => jest.advanceTimersByTimeAsync(millis);
export const sleep = (millis: number) => new Promise((resolve) => setTimeout(resolve, millis));

/** Watches a pool on a fake clock. The function that it returns gives what the page would be sent. */
export function watchPool(pool: any) {
  const monitor = new PoolMonitor({ names: () => [pool.name], get: () => pool } as never);
  monitor.onModuleInit();
  cleanUps.push(() => {
    monitor.onModuleDestroy();
    return pool.close({ timeoutMillis: 0 });
  });
  const [watch] = monitor.watches;
  const report = async () => {
    void watch.backend.refresh();
    await pass(0);
    return reportOn(watch, 0);
  };
  return Object.assign(report, { watch });
}
