import { AsyncResource } from 'node:async_hooks';
import { Observable, type Subscriber, takeWhile, type TeardownLogic, throwError } from 'rxjs';
import type { PooledCall } from '../call/pooled-call.js';
import { holdUntilRead, holdUntilEnded } from './hold-for-result.js';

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
  holdUntilRead(call, followed, {
    isUnread: () => !substitute,
    stop(error) {
      substitute = error === undefined ? again : throwError(() => error);
      void call.end();
    },
  });
  return followed;
}

function relay(
  call: PooledCall,
  source: Observable<unknown>,
  subscriber: Subscriber<unknown>,
  context: AsyncResource,
): TeardownLogic {
  let isRevoked = false;
  holdUntilEnded(call, (error) => {
    if (error === undefined) return;
    isRevoked = true;
    subscriber.error(error);
  });
  const subscription = context.runInAsyncScope(() =>
    // A source that emits synchronously has no subscription to end yet.
    source.pipe(takeWhile(() => !subscriber.closed)).subscribe({
      next(value) {
        call.touch();
        subscriber.next(value);
      },
      error(error: unknown) {
        call.judge(error);
        subscriber.error(error);
      },
      complete: () => subscriber.complete(),
    }),
  );
  // Teardowns run in the order they were added, so the source's own still has the lease.
  subscriber.add(() => {
    try {
      context.runInAsyncScope(() => subscription.unsubscribe());
    } catch (error) {
      // It is bound to fail if it uses a dead handle, and nothing would catch that.
      if (!isRevoked) throw error;
    }
  });
  return () => void call.end();
}
