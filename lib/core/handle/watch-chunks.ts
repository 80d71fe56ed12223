import { Readable } from 'node:stream';

/** For each watched source, the callback of each owner. */
const watchers = new WeakMap<object, Map<object, () => void>>();

export function isAsyncIterable(value: unknown): value is AsyncIterable<unknown> {
  return (
    typeof (value as AsyncIterable<unknown> | undefined)?.[Symbol.asyncIterator] === 'function'
  );
}

/**
 * Calls `onChunk` as a stream or an async iterator yields, without reading from it. An owner's new
 * callback replaces its last, so that a source that is handed out again and again collects none.
 */
export function watchChunks(source: unknown, onChunk: () => void, owner: object = onChunk): void {
  if (!isAsyncIterable(source)) return;
  if (!watchers.has(source)) {
    const callbacks = new Map<object, () => void>();
    watchers.set(source, callbacks);
    tap(source, () => callbacks.forEach((callback) => callback()));
  }
  watchers.get(source)!.set(owner, onChunk);
}

function tap(source: object, onChunk: () => void): void {
  // Unlike on('data'), prependListener does not set a paused stream flowing.
  if (source instanceof Readable) return void source.prependListener('data', onChunk);
  const iterator = source as Partial<AsyncIterator<unknown>>;
  const next = iterator.next?.bind(iterator);
  if (!next) return;
  Reflect.set(iterator, 'next', (...args: []) => Promise.resolve(next(...args)).finally(onChunk));
}
