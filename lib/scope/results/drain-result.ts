import { types } from 'node:util';
import { from, isObservable, lastValueFrom, toArray } from 'rxjs';

const replays = new WeakSet<object>();

async function replayOf(source: AsyncIterable<unknown>): Promise<AsyncIterable<unknown>> {
  const values: unknown[] = [];
  for await (const value of source) values.push(value);
  return (async function* () {
    yield* values;
  })();
}

function markAsReplay(replay: object): object {
  replays.add(replay);
  return replay;
}

/**
 * Runs an observable or an async generator to its end, and gives one that repeats its values. So all
 * its statements are inside the transaction, however little of it the caller reads.
 */
export function drainResult(result: unknown): Promise<unknown> | undefined {
  if (typeof result !== 'object' || result === null) return undefined;
  if (isObservable(result))
    return lastValueFrom(result.pipe(toArray())).then((all) => markAsReplay(from(all)));
  const isGenerator = types.isGeneratorObject(result) && Symbol.asyncIterator in result;
  return isGenerator ? replayOf(result as AsyncIterable<unknown>).then(markAsReplay) : undefined;
}

/** Whether `drainResult()` gave it. Its work is done, so it needs no lease. */
export function isReplay(result: object): boolean {
  return replays.has(result);
}
