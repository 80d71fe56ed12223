import { types } from 'node:util';
import {
  from,
  fromEvent,
  isObservable,
  lastValueFrom,
  type Observable,
  takeUntil,
  toArray,
} from 'rxjs';

/** A result that does its work only when it is read. */
type Lazy = Observable<unknown> | AsyncGenerator<unknown>;

const replays = new WeakSet<object>();

export function isDrainable(result: unknown): result is Lazy {
  if (typeof result !== 'object' || result === null) return false;
  return (
    isObservable(result) || (Symbol.asyncIterator in result && types.isGeneratorObject(result))
  );
}

/**
 * Runs an observable or an async generator to its end, and gives one that repeats its values. So all
 * its statements are inside the transaction, however little of it the caller reads.
 */
export async function drainResult(source: Lazy, signal: AbortSignal): Promise<Lazy> {
  signal.throwIfAborted();
  const values = await valuesOf(source, signal);
  signal.throwIfAborted();
  const replay = isObservable(source) ? from(values) : generatorOf(values);
  replays.add(replay);
  return replay;
}

/** Whether `drainResult()` gave it. Its work is done, so it needs no lease. */
export function isReplay(result: object): boolean {
  return replays.has(result);
}

async function valuesOf(source: Lazy, signal: AbortSignal): Promise<unknown[]> {
  if (isObservable(source))
    return lastValueFrom(source.pipe(takeUntil(fromEvent(signal, 'abort')), toArray()));
  const values: unknown[] = [];
  for await (const value of source) {
    if (signal.aborted) break;
    values.push(value);
  }
  return values;
}

async function* generatorOf(values: unknown[]): AsyncGenerator<unknown> {
  yield* values;
}
