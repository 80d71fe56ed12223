import { setTimeout as sleep } from 'node:timers/promises';

/** Retries an assertion until it passes, for state that a real socket or thread changes. */
export async function until(assertion: () => unknown, timeoutMillis = 5000) {
  const deadline = performance.now() + timeoutMillis;
  for (;;) {
    try {
      return await assertion();
    } catch (error) {
      if (performance.now() > deadline) throw error;
      await sleep(5);
    }
  }
}
