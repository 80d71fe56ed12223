import { setImmediate as nextTurn } from 'node:timers/promises';
import { jest } from '@jest/globals';

/** Runs `work` on a clock that follows the turns of the event loop, however slow the machine is. */
export async function onFakeClock<Result>(work: () => Promise<Result>): Promise<Result> {
  jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate', 'queueMicrotask'] });
  try {
    let isSettled = false;
    const result = work().finally(() => (isSettled = true));
    result.catch(() => {});
    for (;;) {
      await nextTurn();
      await nextTurn();
      if (isSettled) return await result;
      jest.advanceTimersByTime(1);
    }
  } finally {
    jest.useRealTimers();
  }
}
