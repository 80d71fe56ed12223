import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { runInThisContext } from 'node:vm';
import { resetClock, useFakeClock, watchTimers } from '../support/clock.js';
import { scenarios } from './scenario.js';
import { Simulation } from './simulation.js';

const SCHEDULES = Number(process.env.POOL_SCHEDULES ?? 2000);
const SEED = Number(process.env.POOL_SEED ?? 1);

// Jest gives each test file a copy of `process`, which hears of no rejection.
const realProcess: NodeJS.Process = runInThisContext('process');

async function keepsItsPromises(scenario, scheduler, timers) {
  resetClock(scenario.jitterSeed);
  const simulation = new Simulation(scenario, scheduler, timers);
  const onRejection = (error) => simulation.referee.strayRejection(error);
  realProcess.on('unhandledRejection', onRejection);
  try {
    await simulation.run();
  } finally {
    realProcess.off('unhandledRejection', onRejection);
  }
  expect(simulation.ledger.violations).toEqual([]);
}

describe(`in ${SCHEDULES} random schedules`, () => {
  useFakeClock();

  it.each([
    ['plain', false],
    ['keyed', true],
  ])(
    'a %s pool keeps its eight promises after every step',
    (_, keyed) => {
      // Shared, like the clock: jest keeps all that is ever assigned to a global.
      const timers = watchTimers();
      const property = fc.asyncProperty(scenarios(keyed), fc.scheduler(), (scenario, scheduler) =>
        keepsItsPromises(scenario, scheduler, timers),
      );
      return fc.assert(property, { numRuns: SCHEDULES / 2, seed: SEED });
    },
    30_000 + SCHEDULES * 50,
  );
});
