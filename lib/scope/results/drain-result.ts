import { types } from 'node:util';
import { from, isObservable, lastValueFrom, toArray } from 'rxjs';

async function replay(source: AsyncIterable<unknown>): Promise<AsyncIterable<unknown>> {
  const values: unknown[] = [];
  for await (const value of source) values.push(value);
  return (async function* () {
    yield* values;
  })();
}

/**
 * Runs an observable or an async generator to its end, and gives one that repeats its values. So its
 * statements are inside the transaction, and nobody sees a value that was not committed.
 */
export function drainResult(result: unknown): Promise<unknown> | undefined {
  if (typeof result !== 'object' || result === null) return undefined;
  if (isObservable(result)) return lastValueFrom(result.pipe(toArray())).then((all) => from(all));
  const isGenerator = types.isGeneratorObject(result) && Symbol.asyncIterator in result;
  return isGenerator ? replay(result as AsyncIterable<unknown>) : undefined;
}
