import { afterEach, beforeEach, jest } from '@jest/globals';
import { setImmediate as realImmediate } from 'node:timers/promises';

const { random } = Math;

/** Also makes the pool's jitter repeatable. */
export function startFakeClock(seed = 1) {
  jest.useFakeTimers({ doNotFake: ['nextTick', 'queueMicrotask'] });
  Math.random = () => (seed = (seed * 48_271 + 11) % 1009) / 1009;
}

export function stopFakeClock() {
  jest.useRealTimers();
  Math.random = random;
}

/** Gives each test of the calling file or block its own fake clock. */
export function useFakeClock() {
  beforeEach(() => startFakeClock());
  afterEach(stopFakeClock);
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

/** Records the fake timers started from now on. Call it again for each new fake clock. */
export function watchTimers(onStart = () => {}) {
  const { setTimeout: start, clearTimeout: clear } = globalThis;
  const pending = new Set<NodeJS.Timeout>();
  const watch = {
    started: 0,
    keepProcessAlive: () => [...pending].some((timer) => timer.hasRef()),
  };
  const watchedStart = (fire, millis) => {
    const timer = start(() => (pending.delete(timer), fire()), millis);
    pending.add(timer);
    watch.started++;
    onStart();
    return timer;
  };
  const watchedClear = (timer) => (pending.delete(timer), clear(timer));
  // The fake clock recognises its own functions by their properties.
  globalThis.setTimeout = Object.assign(watchedStart, start);
  globalThis.clearTimeout = Object.assign(watchedClear, clear);
  return watch;
}
