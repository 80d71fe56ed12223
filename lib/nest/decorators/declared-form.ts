import { types } from 'node:util';
import { isObservable, Observable } from 'rxjs';
import { isThenable } from '../../core/utils/promises.js';
import { PooledCall, type Work } from '../call/pooled-call.js';
import { FollowedIterator } from '../results/follow-iterator.js';
import { observeCall, subscribeTo } from '../results/follow-observable.js';
import { PendingResult } from '../results/pending-result.js';

/** A wrapper must return before a borrow that waits lets it see the method's result. */
export function declaredForm(method: unknown, returnType: unknown): (work: Work) => unknown {
  if (types.isGeneratorFunction(method)) return asGenerator;
  if (types.isAsyncFunction(method) || returnType === Promise) return asPromise;
  return returnType === Observable ? asObservable : asWhatItReturns;
}

function asPromise(work: Work): Promise<unknown> {
  return Promise.resolve(PooledCall.start(work).outcome);
}

function asObservable(work: Work): Observable<unknown> {
  return observeCall(() => PooledCall.start(work));
}

/** Borrows at the first step, and not before. */
async function* asGenerator(work: Work): AsyncGenerator<unknown> {
  return yield* (await asPromise(work)) as AsyncIterable<unknown>;
}

/**
 * For a method whose declaration does not tell what it returns. If its borrow has to wait, only the
 * caller knows what it expects, so it gets what can be awaited, subscribed to and iterated.
 */
function asWhatItReturns(work: Work): unknown {
  let returnedPromise = false;
  const invoke: Work['invoke'] = (call) => {
    const result = work.invoke(call);
    returnedPromise = isThenable(result) && !(result instanceof PendingResult);
    return result;
  };
  const { call, outcome } = PooledCall.start({ ...work, invoke });
  if (returnedPromise || outcome instanceof FollowedIterator || isObservable(outcome))
    return outcome;
  const promise = Promise.resolve(outcome);
  let isFirst = true;
  return new PendingResult(promise, (subscriber) => {
    if (!isFirst) return asObservable(work).subscribe(subscriber);
    isFirst = false;
    return subscribeTo({ call, outcome: promise }, subscriber);
  });
}
