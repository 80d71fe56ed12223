import { afterEach, beforeEach, jest } from '@jest/globals';
import { setImmediate as realImmediate } from 'node:timers/promises';

const { random } = Math;

/** Puts the fake clock back to zero, and makes the pool's jitter repeatable. */
export function resetClock(seed = 1) {
  jest.clearAllTimers();
  Math.random = () => (seed = (seed * 48_271 + 11) % 1009) / 1009;
}

/** Gives each test of the calling file or block its own fake clock. */
export function useFakeClock() {
  beforeEach(() => {
    jest.useFakeTimers({ doNotFake: ['nextTick', 'queueMicrotask'] });
    resetClock();
  });
  afterEach(() => {
    jest.useRealTimers();
    Math.random = random;
  });
}

/** Lets everything happen that needs no time to pass. */
export const settle = (): Promise<void> => realImmediate();

/** Passes time in small steps, so that what one timer sets off can run before the next. */
export async function advance(millis: number, stepMillis = Math.ceil(millis / 200)) {
  await settle();
  for (let left = millis; left > 0; left -= stepMillis) {
    jest.advanceTimersByTime(Math.min(left, stepMillis));
    await settle();
  }
}

export type TimerWatch = ReturnType<typeof watchTimers>;

/** Records the fake timers started from now until the end of the test. */
export function watchTimers() {
  const { setTimeout: start, clearTimeout: clear } = globalThis;
  const watch = {
    started: 0,
    pending: new Set<NodeJS.Timeout>(),
    onStart: () => {},
    keepProcessAlive: (): boolean => [...watch.pending].some((timer) => timer.hasRef()),
  };
  const watchedStart = (fire, millis) => {
    const timer = start(() => (watch.pending.delete(timer), fire()), millis);
    watch.pending.add(timer);
    watch.started++;
    watch.onStart();
    return timer;
  };
  const watchedClear = (timer) => (watch.pending.delete(timer), clear(timer));
  // The fake clock recognises its own functions by their properties.
  globalThis.setTimeout = Object.assign(watchedStart, start);
  globalThis.clearTimeout = Object.assign(watchedClear, clear);
  return watch;
}
