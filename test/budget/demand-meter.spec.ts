import { describe, expect, it } from '@jest/globals';
import { DemandMeter, SAMPLE_MILLIS } from '../../lib/drivers/redis/demand-meter.js';

describe("a pool's claims on a budget", () => {
  /** Each step is a demand, and how long it lasts. */
  function claimsAfter(...steps: [number, number][]) {
    const meter = new DemandMeter(5);
    let now = 0;
    for (const [demand, millis] of steps) {
      const usage = { size: 0, demand, desired: demand, borrowedCount: 0 };
      for (const end = now + millis; now < end; now += SAMPLE_MILLIS) {
        meter.sample(usage);
        meter.observe(usage, false, now);
      }
    }
    return { demand: meter.demand, desired: meter.desired };
  }

  it('count a short burst as a wish, which does not keep permits from a pool that queues', () => {
    expect(claimsAfter([4, 100], [0, 1000])).toEqual({ demand: 1, desired: 4 });
  });

  it('count a lasting load as demand, up to the cap', () => {
    expect(claimsAfter([50, 2000])).toEqual({ demand: 5, desired: 5 });
  });

  it('outlast a lull', () => {
    expect(claimsAfter([3, 3000], [0, 1400])).toEqual({ demand: 3, desired: 3 });
  });

  it('follow a load that falls', () => {
    expect(claimsAfter([5, 3000], [2, 3100])).toEqual({ demand: 2, desired: 2 });
    expect(claimsAfter([5, 3000], [0, 3100])).toEqual({ demand: 0, desired: 0 });
  });
});
