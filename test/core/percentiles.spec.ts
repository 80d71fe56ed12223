import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { RecentLoad } from '../../lib/core/stats/recent-load.js';

function percentilesOf(holds: number[]) {
  const recent = new RecentLoad();
  for (const millis of holds) recent.held(performance.now(), millis, 1);
  return recent.snapshot(performance.now(), 0).holdMillis;
}

it.each([0, 0.004, 3104, 1e9])('gives the longer of two holds, %d ms, as their p95', (millis) => {
  expect(percentilesOf([millis / 2, millis]).p95).toBe(millis);
});

it('never gives a percentile below the true one, nor 7% above it', () => {
  const hold = fc.integer({ min: -3000, max: 7000 }).map((power) => 10 ** (power / 1000));
  const property = fc.property(
    fc.array(hold, { minLength: 1, maxLength: 200, size: 'max' }),
    (holds) => {
      const sorted = holds.toSorted((a, b) => a - b);
      for (const [name, given] of Object.entries(percentilesOf(holds))) {
        const exact = sorted[Math.ceil(sorted.length * (Number(name.slice(1)) / 100)) - 1]!;
        expect(given).toBeGreaterThanOrEqual(exact - 1e-9);
        expect(given).toBeLessThanOrEqual(exact * 1.07 + 0.01);
      }
    },
  );
  fc.assert(property, { seed: 1 });
});
