import { AsyncResource } from 'node:async_hooks';
import { types } from 'node:util';
import type { Method } from '../factory/close-methods.js';
import { startTimer } from '../utils/detached.js';
import { isThenable } from '../utils/promises.js';
import type { MethodFacts } from './method-table.js';

/** A function that only looks like a callback may never be called, so the wait for it has a limit. */
const FIRST_WAIT_MILLIS = 2000;
const WAIT_ONCE_SEEN_MILLIS = 30_000;
/** The default `hookTimeoutMillis`, by when an object that is being destroyed has said all it will. */
const LAST_ANSWER_MILLIS = 5000;

/** Where the last argument is, if it is a function. Wrappers often pass on a trailing `undefined`. */
export function callbackIndex(args: unknown[]): number {
  let index = args.length - 1;
  while (index >= 0 && args[index] === undefined) index--;
  return index >= 0 && typeof args[index] === 'function' ? index : -1;
}

function isError(value: unknown): boolean {
  return value instanceof Error || types.isNativeError(value);
}

/** One call that was given a completion callback, or a function that may be one. */
export class CallbackCall {
  private readonly context = new AsyncResource('nestjs-pool');
  private state: 'sending' | 'pending' | 'done' | 'failed' | 'noCallback' = 'sending';
  private letGo: (() => void) | undefined = undefined;
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(
    private readonly owner: PendingCallbacks,
    private readonly facts: MethodFacts,
    private readonly callback: Method,
    private readonly isGuess: boolean,
  ) {}

  get isOver(): boolean {
    return this.state === 'done' || this.state === 'noCallback';
  }

  /** The method has returned. Gives a promise of the callback, if that is worth waiting for. */
  returned(result: unknown): Promise<void> | undefined {
    if (this.state === 'done') return undefined;
    // A promise reports the completion itself, and a function is a way to unsubscribe.
    if (this.isGuess && (isThenable(result) || typeof result === 'function')) {
      this.dismiss();
      return undefined;
    }
    this.state = 'pending';
    this.owner.pending.add(this);
    const { facts } = this;
    if (this.isGuess && facts.callsBack === false) return undefined;
    return new Promise((resolve) => {
      this.letGo = resolve;
      if (!this.isGuess) return;
      const giveUp = () => ((facts.callsBack ??= false), resolve());
      this.timer = startTimer(giveUp, facts.callsBack ? WAIT_ONCE_SEEN_MILLIS : FIRST_WAIT_MILLIS);
    });
  }

  /** No completion will be reported. */
  dismiss(): void {
    if (this.state === 'sending') this.state = 'noCallback';
  }

  /** Calls back in place of an object that never will. */
  fail(error: unknown): void {
    if (this.isGuess && !this.facts.callsBack) return;
    this.callBack(undefined, [error]);
    this.state = 'failed';
  }

  callBack(self: unknown, args: unknown[]): unknown {
    const { state, callback } = this;
    if (state === 'failed') return undefined;
    const [error] = args;
    if (state === 'pending') {
      // Before the callback runs, since it may be what ends the lease.
      this.owner.pending.delete(this);
      clearTimeout(this.timer);
      this.letGo?.();
      if (error === undefined || error === null || isError(error)) this.facts.callsBack = true;
    }
    if (!this.isOver) {
      this.state = 'done';
      if (error && (!this.isGuess || (state === 'pending' && isError(error))))
        this.owner.reportError(error);
    }
    // A method such as transaction(work) may run its argument in a context of its own making.
    return state === 'pending' || !this.isGuess
      ? this.context.runInAsyncScope(callback, self, ...args)
      : Reflect.apply(callback, self, args);
  }
}

/** The calls of one lease that have yet to call back. */
export class PendingCallbacks {
  readonly pending = new Set<CallbackCall>();
  /** One wrapper for each function that may be no callback, as its object may compare it later. */
  private guesses: WeakMap<Method, { wrapper: Method; calls: CallbackCall[] }> | undefined;

  constructor(readonly reportError: (error: unknown) => void) {}

  /** Replaces the function at `index` with one that tells when it is called. */
  watch(facts: MethodFacts, args: unknown[], index: number, isGuess: boolean): CallbackCall {
    const callback = args[index] as Method;
    const call = new CallbackCall(this, facts, callback, isGuess);
    args[index] = isGuess
      ? this.wrapGuess(callback, call)
      : function (this: unknown, ...results: unknown[]) {
          return call.callBack(this, results);
        };
    return call;
  }

  /** Some clients drop their callbacks as they close, which would leave a caller waiting for ever. */
  failIfRevoked(lease: { readonly signal: AbortSignal }): void {
    if (this.pending.size === 0) return;
    startTimer(() => {
      const { signal } = lease;
      if (signal.aborted) this.pending.forEach((call) => call.fail(signal.reason));
    }, LAST_ANSWER_MILLIS);
  }

  /** What the object knows a function as. */
  wrapperOf(callback: Method): Method {
    return this.guesses?.get(callback)?.wrapper ?? callback;
  }

  private wrapGuess(callback: Method, call: CallbackCall): Method {
    this.guesses ??= new WeakMap();
    let guess = this.guesses.get(callback);
    if (!guess) {
      const calls: CallbackCall[] = [];
      guess = { calls, wrapper: standIn(callback, calls) };
      this.guesses.set(callback, guess);
    }
    dropFinished(guess.calls);
    guess.calls.push(call);
    return guess.wrapper;
  }
}

function dropFinished(calls: CallbackCall[]): void {
  while (calls[0]?.isOver) calls.shift();
}

/** A proxy, as the function may be a class, have properties, or be sent elsewhere as source text. */
function standIn(callback: Method, calls: CallbackCall[]): Method {
  return new Proxy(callback, {
    get: (_callback, name) =>
      name === 'toString' ? () => callback.toString() : (Reflect.get(callback, name) as unknown),
    apply(_callback, self, args: unknown[]) {
      dropFinished(calls);
      return calls[0] ? calls[0].callBack(self, args) : Reflect.apply(callback, self, args);
    },
  });
}
