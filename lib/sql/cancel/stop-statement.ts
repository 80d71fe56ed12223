import { abortable } from '../../core/utils/abortable.js';
import { startTimer } from '../../core/utils/detached.js';
import { noop } from '../../core/utils/promises.js';

export const CANCEL_LIMIT_MILLIS = 2000;
const CANCEL_AGAIN_MILLIS = 200;

/** One attempt to stop a statement. A driver asks `isRunning()` last, just before it sends anything. */
export interface CancelAttempt {
  readonly signal: AbortSignal;
  isRunning(this: void): boolean;
}

/**
 * Has the server stop the statement whose end `ended` reports. Resolves when it has ended, in whatever
 * way, and no request is on its way. After a rejection one may be, so the connection must be destroyed.
 * `settle` is a last step, within the same limit.
 */
export async function stopStatement(
  cancel: (attempt: CancelAttempt) => Promise<void>,
  ended: Promise<void>,
  settle?: () => Promise<unknown> | undefined,
): Promise<void> {
  const deadline = new AbortController();
  const { signal } = deadline;
  const giveUp = () =>
    deadline.abort(new Error(`The server did not confirm a cancel in ${CANCEL_LIMIT_MILLIS} ms.`));
  const limit = startTimer(giveUp, CANCEL_LIMIT_MILLIS, true);
  let isRunning = true;
  let pause: NodeJS.Timeout | undefined;
  const over = ended.then(() => (isRunning = false));

  try {
    // A request is lost if it overtakes its statement, or arrives between two of its messages.
    while (isRunning) {
      await abortable(signal, cancel({ signal, isRunning: () => isRunning }), noop);
      const paused = new Promise<void>((again) => (pause = startTimer(again, CANCEL_AGAIN_MILLIS)));
      await abortable(signal, Promise.race([over, paused]), noop);
    }
    await abortable(signal, Promise.resolve(settle?.()), noop);
  } finally {
    clearTimeout(limit);
    clearTimeout(pause);
  }
}
