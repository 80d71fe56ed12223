import { quantile, rateOf, type Round } from '../measure.js';

const CALLERS = 100;
export const max = 10;

/** The catalogue has a primary key, so the benchmark need make no table. */
export const SELECT = 'SELECT typname FROM pg_type WHERE oid = $1';
export const values = [25];

/** Rounds in which every caller makes one call after another. */
export function timeCalls(call: () => PromiseLike<unknown>): Round {
  return async (millis) => {
    const latencies: number[] = [];
    const figures = await rateOf(CALLERS, async (more) => {
      while (more()) {
        const startedAt = performance.now();
        await call();
        latencies.push(performance.now() - startedAt);
      }
    })(millis);
    return { ...figures, p99: quantile(latencies, 0.99) };
  };
}
