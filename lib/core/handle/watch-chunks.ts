import { Readable } from 'node:stream';

export function isAsyncIterable(value: unknown): value is AsyncIterable<unknown> {
  return (
    typeof (value as AsyncIterable<unknown> | undefined)?.[Symbol.asyncIterator] === 'function'
  );
}

/** Calls `onChunk` as a stream or an async iterator yields, without reading from it. */
export function watchChunks(source: unknown, onChunk: () => void): void {
  // Unlike on('data'), prependListener does not set a paused stream flowing.
  if (source instanceof Readable) return void source.prependListener('data', onChunk);
  if (!isAsyncIterable(source)) return;
  const iterator = source as Partial<AsyncIterator<unknown>>;
  const next = iterator.next?.bind(iterator);
  if (next)
    Reflect.set(iterator, 'next', (...args: []) => Promise.resolve(next(...args)).finally(onChunk));
}
