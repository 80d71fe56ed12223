import { AsyncResource } from 'node:async_hooks';
import {
  defer,
  isObservable,
  Observable,
  of,
  type Subscriber,
  takeWhile,
  type TeardownLogic,
  throwError,
} from 'rxjs';
import { isThenable } from '../../core/utils/promises.js';
import { type HeldCall, holdUntilRead, holdUntilEnded } from './hold-for-result.js';

/** Rejects only a promise whose subscriber has left, so nobody sees it. */
const UNSUBSCRIBED = new Error('Unsubscribed');

export type StartCall = () => { call: HeldCall; outcome: unknown };

/** Makes a call for each subscription, and not before. */
export function observeCall(start: StartCall): Observable<unknown> {
  return new Observable((subscriber) => subscribeTo(start(), subscriber));
}

export function subscribeTo(
  { call, outcome }: ReturnType<StartCall>,
  subscriber: Subscriber<unknown>,
): TeardownLogic {
  const forward = (result: unknown) => {
    if (!subscriber.closed) (isObservable(result) ? result : of(result)).subscribe(subscriber);
  };
  if (!isThenable(outcome)) return forward(outcome);
  outcome.then(forward, (error: unknown) => subscriber.error(error));
  return () => call.cancel(UNSUBSCRIBED);
}

/** Gives the first subscription `first`, and each later one `again`. */
export function onceThen(first: Observable<unknown>, again: Observable<unknown>) {
  const unused = [first];
  return defer(() => unused.pop() ?? again);
}

/**
 * Holds until the first subscription to `source` ends. That leaves a later one nothing to work with,
 * so it gets `again`, which calls the method anew.
 */
export function followObservable(
  call: HeldCall,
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
  call: HeldCall,
  source: Observable<unknown>,
  subscriber: Subscriber<unknown>,
  context: AsyncResource,
): TeardownLogic {
  let isRevoked = false;
  let isAnswered = false;
  holdUntilEnded(call, (error) => {
    if (error === undefined) return;
    isRevoked = true;
    subscriber.error(error);
  });
  const subscription = context.runInAsyncScope(() =>
    // A source that emits synchronously has no subscription to end yet.
    source.pipe(takeWhile(() => !subscriber.closed)).subscribe({
      next(value) {
        isAnswered = true;
        call.touch();
        subscriber.next(value);
      },
      error(error: unknown) {
        isAnswered = true;
        call.onError(error);
        subscriber.error(error);
      },
      complete() {
        isAnswered = true;
        subscriber.complete();
      },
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
  return () => {
    if (!isAnswered) call.unsubscribed();
    void call.end();
  };
}
