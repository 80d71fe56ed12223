import { isObservable, Observable, of, type Subscriber } from 'rxjs';
import { isThenable } from '../../core/utils/promises.js';
import type { Claim } from '../call/claim.js';
import type { CallPlan } from '../call/pool-use.js';
import { PooledCall, type Work } from '../call/pooled-call.js';
import type { PoolLocator } from '../pool-locator.js';
import { currentScope, NO_SCOPE, type Scope } from '../scope.js';
import { drainResult } from './drain-result.js';
import { FollowedIterator } from './follow-iterator.js';
import { followResult } from './follow-result.js';
import { PendingResult } from './pending-result.js';

/** Rejects only a promise whose subscriber has left, so nobody sees it. */
const UNSUBSCRIBED = new Error('Unsubscribed');

/** A function with its arguments, to be run with leases and returned in the form it was declared. */
export class Invocation implements Work {
  readonly drain = drainResult;
  private returnedPromise = false;

  constructor(
    readonly plan: CallPlan,
    readonly locator: PoolLocator,
    private readonly scope: Scope,
    readonly isHandler: boolean,
    readonly args: unknown[],
    private readonly invoke: (claims: readonly Claim[]) => unknown,
  ) {}

  asPromise(): Promise<unknown> {
    return Promise.resolve(this.start().outcome);
  }

  /** Borrows for each subscription, and not before. */
  asObservable(): Observable<unknown> {
    return new Observable((subscriber) => {
      const { call, outcome } = this.start();
      return subscribeTo(call, outcome, subscriber);
    });
  }

  /** Borrows at the first step, and not before. */
  async *asGenerator(): AsyncGenerator<unknown> {
    return yield* (await this.asPromise()) as AsyncIterable<unknown>;
  }

  /**
   * For a method whose declaration does not tell what it returns. If its borrow has to wait, only the
   * caller knows what it expects, so it gets what can be awaited, subscribed to and iterated.
   */
  asWhatItReturns(): unknown {
    const { call, outcome } = this.start();
    if (this.returnedPromise || outcome instanceof FollowedIterator) return outcome;
    if (isObservable(outcome)) return outcome;
    const promise = Promise.resolve(outcome);
    let isFirst = true;
    return new PendingResult(promise, (subscriber) => {
      if (!isFirst) return this.asObservable().subscribe(subscriber);
      isFirst = false;
      return subscribeTo(call, promise, subscriber);
    });
  }

  perform(claims: readonly Claim[]): unknown {
    const result = this.invoke(claims);
    this.returnedPromise = isThenable(result) && !(result instanceof PendingResult);
    return result;
  }

  follow(call: PooledCall, result: unknown): unknown {
    const followed = followResult(call, result, () => this.asObservable());
    const isReplying = this.plan.repliesItself && this.isHandler && call.request?.response;
    // The call is cancelled when the response closes.
    if (isReplying && call.isRunning) call.holdUntilEnded(() => void call.end());
    return followed;
  }

  private start(): { call: PooledCall; outcome: unknown } {
    // Lazy work that was made outside any scope joins the one that starts it.
    const outer = this.scope === NO_SCOPE ? currentScope() : this.scope;
    const call = new PooledCall(this, outer);
    return { call, outcome: call.run(this, outer) };
  }
}

function subscribeTo(call: PooledCall, outcome: unknown, subscriber: Subscriber<unknown>) {
  const forward = (result: unknown) => {
    if (!subscriber.closed) (isObservable(result) ? result : of(result)).subscribe(subscriber);
  };
  if (!isThenable(outcome)) return forward(outcome);
  outcome.then(forward, (error: unknown) => subscriber.error(error));
  return () => call.cancel(UNSUBSCRIBED);
}
