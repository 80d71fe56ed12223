import type { Readable } from 'node:stream';
import { StreamableFile } from '@nestjs/common';
import { isObservable } from 'rxjs';
import { handleBehind } from '../../core/handle/lease-handle.js';
import { isAsyncIterable } from '../../core/handle/watch-chunks.js';
import { isReplay } from './drain-result.js';
import { FollowedIterator } from './follow-iterator.js';
import { followObservable, observeCall, onceThen, type StartCall } from './follow-observable.js';
import { followStream, followWebStream } from './follow-stream.js';
import type { HeldCall } from './hold-for-result.js';

/** Not `instanceof`, as many libraries bring their own copy of the stream classes. */
function isReadable(value: object): value is Readable {
  const { pipe, read } = value as Partial<Readable>;
  return typeof pipe === 'function' && typeof read === 'function';
}

/** Leaves alone an iterable with methods of its own, such as a cursor: a stand-in would lose them. */
function iteratorOf(value: AsyncIterable<unknown>): AsyncIterator<unknown> | undefined {
  if (!('next' in value)) {
    const isBare = Object.hasOwn(value, Symbol.asyncIterator) && Object.keys(value).length === 0;
    return isBare ? value[Symbol.asyncIterator]() : undefined;
  }
  const iterator: object = value[Symbol.asyncIterator]();
  return iterator === value ? (iterator as AsyncIterator<unknown>) : undefined;
}

function streamOf(result: object): object | null {
  if (result instanceof StreamableFile) return result.getStream();
  return Reflect.get(result, Symbol.toStringTag) === 'Response'
    ? (result as Response).body
    : result;
}

/** Keeps the leases for a result that works on after the method. Returns what the caller gets. */
export function followResult(call: HeldCall, result: unknown, again: StartCall): unknown {
  if (typeof result !== 'object' || result === null || handleBehind(result)) return result;
  if (isObservable(result)) {
    if (isReplay(result)) return onceThen(result, observeCall(again));
    return followObservable(call, result, observeCall(again));
  }
  const stream = streamOf(result);
  if (!isAsyncIterable(stream) || isReplay(stream)) return result;
  if (isReadable(stream)) followStream(call, stream);
  else if (stream instanceof ReadableStream) followWebStream(call, stream);
  else {
    const iterator = iteratorOf(stream);
    if (iterator) return new FollowedIterator(call, iterator);
  }
  return result;
}
