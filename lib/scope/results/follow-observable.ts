import { AsyncResource } from 'node:async_hooks';
import { Observable, type Subscriber, tap, type TeardownLogic, throwError } from 'rxjs';
import type { PooledCall } from '../call/pooled-call.js';
import { lingerOn, lingerUntilEnded } from './linger-on.js';

/**
 * Holds until the first subscription to `source` ends. That leaves a later one nothing to work with,
 * so it gets `again`, which calls the method anew.
 */
export function followObservable(
  call: PooledCall,
  source: Observable<unknown>,
  again: Observable<unknown>,
): Observable<unknown> {
  const context = new AsyncResource('PooledObservable');
  let substitute: Observable<unknown> | undefined;

  const followed = new Observable((subscriber) => {
    if (substitute) return substitute.subscribe(subscriber);
    substitute = again;
    return relay(call, source, subscriber, context);
  });
  lingerOn(call, followed, (error) => {
    substitute = error === undefined ? again : throwError(() => error);
    void call.end();
  });
  return followed;
}

function relay(
  call: PooledCall,
  source: Observable<unknown>,
  subscriber: Subscriber<unknown>,
  context: AsyncResource,
): TeardownLogic {
  lingerUntilEnded(call, (error) => error !== undefined && subscriber.error(error));
  const watched = source.pipe(
    tap({ next: () => call.touch(), error: (error) => call.judge(error) }),
  );
  context.runInAsyncScope(() => watched.subscribe(subscriber));
  // Teardowns run in the order they were added, so the source's own still has the lease.
  return () => void call.end();
}
