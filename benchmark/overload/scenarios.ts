import type { GenericObjectPoolConfig } from 'nestjs-pool/core';
import { CAPACITY, type Request, type Scenario, type Traffic } from './simulation.js';

export interface Case extends Scenario {
  /** The other pools get its `maxWaitMillis`, as they have nothing like the rest. */
  config: GenericObjectPoolConfig;
  figures(this: void, outcome: { requests: Request[]; connects: number }): Record<string, number>;
}

const inTime = (requests: Request[]) => requests.filter(({ isInTime }) => isInTime).length;
const share = (requests: Request[]) => (100 * inTime(requests)) / requests.length;
const between = (requests: Request[], from: number, to = Infinity) =>
  requests.filter(({ second }) => second >= from && second < to);

const overload = (times: number): Case => ({
  seconds: 25,
  traffic: [{ perSecond: (second) => CAPACITY * (second < 20 ? times : 0.5) }],
  config: { targetWaitMillis: 100 },
  figures: ({ requests }) => ({
    '% of capacity served in time': (100 * inTime(between(requests, 0, 20))) / (20 * CAPACITY),
    '% in time in the 5 s after': share(between(requests, 20)),
  }),
});

const beside = (quiet: Traffic['options'], noisy: Traffic['options']): Case => ({
  seconds: 20,
  traffic: [
    { perSecond: () => 40, options: quiet },
    { perSecond: () => 600, options: noisy },
  ],
  config: {},
  figures: ({ requests }) => ({
    '% of the 40 a second in time': share(requests.filter(({ traffic }) => traffic === 0)),
  }),
});

const outage = (isSilent: boolean): Case => ({
  seconds: 67,
  traffic: [{ perSecond: () => 100 }],
  outage: { from: 2, to: 42, isSilent },
  config: { createBackoffMillis: 1000, maxWaitMillis: 2000 },
  figures: ({ requests, connects }) => ({
    'Connects during it': connects,
    'Seconds until borrows are in time again': Math.max(
      requests.findLast(({ isInTime }) => !isInTime)!.second - 42,
      0,
    ),
  }),
});

export const CASES = {
  'Twice capacity for 20 s': overload(2),
  'Ten times capacity for 20 s': overload(10),
  '0.8 of capacity': {
    seconds: 60,
    traffic: [{ perSecond: () => 0.8 * CAPACITY }],
    config: { targetWaitMillis: 100 },
    figures: ({ requests }) => ({ '% in time': share(requests) }),
  },
  'A higher priority beside 600 a second': beside({ priority: 1 }, {}),
  'Another group beside 600 a second': beside({ group: 'quiet' }, { group: 'noisy' }),
  'A refusing server for 40 s': outage(false),
  'A silent server for 40 s': outage(true),
} satisfies Record<string, Case>;
