import { AsyncResource } from 'node:async_hooks';
import { finished, type Readable } from 'node:stream';
import { watchChunks } from '../../core/handle/watch-chunks.js';
import { noop } from '../../core/utils/promises.js';
import type { PooledCall } from '../call/pooled-call.js';
import { holdUntilRead } from './hold-for-result.js';

function endWith(call: PooledCall, stream: Readable | ReadableStream): void {
  finished(stream as Readable, { writable: false }, (error) => {
    if (error && error.code !== 'ERR_STREAM_PREMATURE_CLOSE') call.judge(error);
    void call.end();
  });
}

/** `pipe()` leaves its source open when the reader goes away, and with it the lease. */
function closeWithReaders(stream: Readable): void {
  const pipe = stream.pipe.bind(stream);
  let readers = 0;
  const onReaderClosed = () => --readers === 0 && stream.destroy();
  stream.pipe = (reader, options) => {
    readers++;
    if ((reader as { destroyed?: boolean }).destroyed) process.nextTick(onReaderClosed);
    else reader.once('close', onReaderClosed);
    return pipe(reader, options);
  };
}

/** Holds until the stream has closed. It reads in the call's scope. */
export function followStream(call: PooledCall, stream: Readable): void {
  if (stream._read) stream._read = AsyncResource.bind(stream._read.bind(stream));
  watchChunks(stream, () => call.touch());
  closeWithReaders(stream);
  endWith(call, stream);
  holdUntilRead(call, stream, {
    isUnread: () => stream.readableFlowing === null && !stream.readableDidRead,
    stop: (error) => stream.destroy(error as Error | undefined),
  });
}

/** Only its reader can cancel a web stream that is being read. */
export function followWebStream(call: PooledCall, stream: ReadableStream): void {
  endWith(call, stream);
  holdUntilRead(call, stream, {
    isUnread: () => !stream.locked,
    stop: (error) => void stream.cancel(error).catch(noop),
  });
}
