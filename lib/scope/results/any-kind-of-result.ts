import { type Observable, observable } from 'rxjs';
import { noop } from '../../core/utils/promises.js';

const OBSERVABLE_METHODS = ['subscribe', 'pipe', 'lift', 'forEach', observable];
const ITERATOR_STEPS = ['next', 'return', 'throw'] as const;

/** Lets the promise of a result stand in for it, should it turn out an observable or an iterator. */
export function anyKindOfResult(
  promise: Promise<unknown>,
  asObservable: Observable<unknown>,
): Promise<unknown> {
  const members: Record<PropertyKey, unknown> = { [Symbol.asyncIterator]: () => promise };
  for (const name of OBSERVABLE_METHODS) {
    members[name] = (...args: unknown[]) => {
      // A failure is now the subscriber's to handle, however late it subscribes.
      promise.catch(noop);
      return Reflect.apply(Reflect.get(asObservable, name) as () => unknown, asObservable, args);
    };
  }
  for (const name of ITERATOR_STEPS) {
    members[name] = async (value: unknown) =>
      ((await promise) as Required<AsyncIterator<unknown, unknown, unknown>>)[name](value);
  }
  return Object.assign(promise, members);
}
