import type { Duplex } from 'node:stream';
import { abortable } from '../../core/utils/abortable.js';

/** Well inside the default `hookTimeoutMillis`, so the socket is gone before its slot is reused. */
const GRACE_MILLIS = 2000;

/** Gives `shutDown` a short time to end a session properly, then cuts its socket regardless. */
export async function closeInTime(
  socket: Duplex,
  shutDown: (signal: AbortSignal) => Promise<unknown>,
): Promise<void> {
  const deadline = new AbortController();
  const timer = setTimeout(() => {
    deadline.abort(
      new Error(
        `The server did not confirm the end of a session within ${GRACE_MILLIS} ms, so its socket was cut. A query may still be running there.`,
      ),
    );
  }, GRACE_MILLIS);

  try {
    await abortable(deadline.signal, shutDown(deadline.signal), () => {});
  } finally {
    clearTimeout(timer);
    socket.destroy();
  }
}

/** Unlike `events.once`, this waits through an error, and copes with a socket already gone. */
export async function closed(socket: Duplex): Promise<void> {
  if (!socket.destroyed) await new Promise((resolve) => socket.once('close', resolve));
}
