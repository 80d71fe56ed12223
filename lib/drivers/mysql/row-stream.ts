import { errorMonitor, type EventEmitter } from 'node:events';
import type { Readable, Writable } from 'node:stream';
import { startTimer } from '../../core/utils/detached.js';

/** The part of mysql2's `Query` and `Execute` that streams rows. */
interface Streaming extends EventEmitter {
  stream?: (options?: object) => Readable;
  /** Set from its start until its end. */
  next?: unknown;
  _connection?: { _paused: boolean; resume(): void } | null;
}

const STALL_MILLIS = 1000;

const rowStreams = new WeakMap<Streaming, Readable>();

/** The stream that a command's caller has asked for, if `watchRowStream()` came first. */
export function rowStreamOf(command: Streaming): Readable | undefined {
  return rowStreams.get(command);
}

/** Notes a command's stream, and frees the connection if its reader leaves. */
export function watchRowStream(command: Streaming): void {
  if (!command.stream || Object.hasOwn(command, 'stream')) return;
  const stream = command.stream.bind(command);
  command.stream = (options) => {
    const rows = stream(options);
    rowStreams.set(command, rows);
    const onLeft = () => {
      if (!rows.readableEnded && rows.listenerCount('data') === 0) dropRows(command);
    };
    // ORMs pipe it, and destroy only the far end.
    const pipe = rows.pipe.bind(rows);
    rows.pipe = ((destination: Writable, how?: { end?: boolean }) =>
      pipe(destination, how).once('close', onLeft)) as Readable['pipe'];
    // Older releases leave the connection paused.
    return rows.once('close', () => rows.readableEnded || dropRows(command));
  };
}

/** Has the rest of a command's rows read and dropped. */
export function dropRows(command: Streaming): void {
  command.removeAllListeners('result').on('error', () => {});
  // Once the command has ended, the connection may be paused for another's.
  if (command.next) command._connection?.resume();
}

/**
 * For a command whose connection has been released. Its rows can still be read, as on mysql2's pool.
 * But a reader that takes none for a second has left, and is keeping the connection from others.
 */
export function dropRowsIfStalled(command: Streaming): void {
  let hasMoved = false;
  const check = () => {
    if (!hasMoved && command.next && command._connection?._paused) {
      const error = new Error('These rows were dropped: their connection had been released.');
      rowStreamOf(command)
        ?.on('error', () => {})
        .destroy(error);
      return dropRows(command);
    }
    hasMoved = false;
    timer.refresh();
  };
  const timer = startTimer(check, STALL_MILLIS);
  const stop = () => clearTimeout(timer);
  command
    .on('result', () => (hasMoved = true))
    .once('end', stop)
    .once(errorMonitor, stop);
}
