import { AsyncResource } from 'node:async_hooks';
import type { ServerResponse } from 'node:http';
import { finished, type Readable } from 'node:stream';
import { watchChunks } from '../../core/handle/watch-chunks.js';
import { noop } from '../../core/utils/promises.js';
import { type HeldCall, holdUntilRead } from './hold-for-result.js';

function endWith(call: HeldCall, stream: Readable | ReadableStream): void {
  finished(stream as Readable, { writable: false }, (error) => {
    if (error && error.code !== 'ERR_STREAM_PREMATURE_CLOSE') call.onError(error);
    void call.end();
  });
}

/**
 * `pipe()` leaves its source open when the reader goes away, and with it the lease. Returns the
 * readers that are still open.
 */
function closeWithReaders(stream: Readable): Set<object> {
  const pipe = stream.pipe.bind(stream);
  const readers = new Set<object>();
  stream.pipe = (reader, options) => {
    readers.add(reader);
    const onClosed = () => readers.delete(reader) && readers.size === 0 && stream.destroy();
    if ((reader as { destroyed?: boolean }).destroyed) process.nextTick(onClosed);
    else reader.once('close', onClosed);
    return pipe(reader, options);
  };
  return readers;
}

/** Nest 10 ends a response in good order when its stream fails, and a part then looks like the whole. */
function cutDownloads(readers: Set<object>, error: Error): void {
  for (const response of readers as Set<Partial<ServerResponse>>) {
    if (response.headersSent && !response.writableEnded) response.destroy?.(error);
  }
}

/** Holds until the stream has closed. It reads in the call's context. */
export function followStream(call: HeldCall, stream: Readable): void {
  if (stream._read) stream._read = AsyncResource.bind(stream._read.bind(stream));
  watchChunks(stream, () => call.touch());
  const readers = closeWithReaders(stream);
  endWith(call, stream);
  holdUntilRead(call, stream, {
    isUnread: () => stream.readableFlowing === null && !stream.readableDidRead,
    stop(error) {
      stream.destroy(error as Error | undefined);
      if (error) cutDownloads(readers, error as Error);
    },
  });
}

/** Only its reader can cancel a web stream that is being read. */
export function followWebStream(call: HeldCall, stream: ReadableStream): void {
  endWith(call, stream);
  holdUntilRead(call, stream, {
    isUnread: () => !stream.locked,
    stop: (error) => void stream.cancel(error).catch(noop),
  });
}
