import { expect, it, jest } from '@jest/globals';
import { CONTENDERS } from '../../benchmark/overload/contenders.js';
import { CASES } from '../../benchmark/overload/scenarios.js';
import { simulate } from '../../benchmark/overload/simulation.js';
import { useFakeClock } from './support/clock.js';

useFakeClock();

async function figuresOf(name: keyof typeof CASES) {
  const scenario = CASES[name];
  const poolFor = (backend) => CONTENDERS['nestjs-pool'](backend, scenario.config);
  const outcome = await simulate(scenario, poolFor, () => jest.advanceTimersByTime(1));
  const errors = new Set(
    outcome.requests.map(
      ({ error }) => error && `${error['code']} ${error['cause']?.message ?? ''}`.trim(),
    ),
  );
  return { figures: Object.values(scenario.figures(outcome)), errors: [...errors].filter(Boolean) };
}

it.each(['Twice capacity for 20 s', 'Ten times capacity for 20 s'] as const)(
  '%s: the capacity goes to clients who are still there',
  async (name) => {
    const { figures, errors } = await figuresOf(name);
    expect(figures[0]).toBeGreaterThanOrEqual(90);
    expect(figures[1]).toBeGreaterThanOrEqual(95);
    expect(errors).toEqual(['POOL_OVERLOADED']);
  },
  120_000,
);

it.each([
  '0.8 of capacity',
  'A higher priority beside 600 a second',
  'Another group beside 600 a second',
] as const)(
  '%s: nearly all are served in time',
  async (name) => expect((await figuresOf(name)).figures[0]).toBeGreaterThanOrEqual(99),
  120_000,
);

it.each([
  ['A refusing server for 40 s', 2, 'POOL_CREATE_FAILED ECONNREFUSED'],
  ['A silent server for 40 s', 5, 'POOL_TIMEOUT'],
] as const)(
  '%s: few connects, and well again within %i s',
  async (name, seconds, error) => {
    const { figures, errors } = await figuresOf(name);
    expect(figures[0]).toBeLessThanOrEqual(100);
    expect(figures[1]).toBeLessThanOrEqual(seconds);
    expect(errors).toContain(error);
  },
  120_000,
);
