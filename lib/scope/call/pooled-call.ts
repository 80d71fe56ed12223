import type { HoldingCall } from '../../context/holding.js';
import type { RunningCall } from '../../context/scope.js';
import { takeTurn } from '../../context/turns.js';
import { DONE, isThenable } from '../../core/utils/promises.js';
import type { PoolLocator } from '../pool-locator.js';
import type { RequestScope } from '../request/request-scope.js';
import { NO_SCOPE, type Scope, scopes } from '../scope.js';
import { Claim, nestHoldings } from './claim.js';
import type { CallPlan } from './pool-use.js';

/** What a call does with its leases, and what becomes of the result. */
export interface Work {
  readonly plan: CallPlan;
  readonly locator: PoolLocator;
  /** Whether the result is the answer to the request. */
  readonly isHandler: boolean;
  readonly args: unknown[];
  /** `claims` is in the order of the plan's uses. */
  perform(claims: readonly Claim[]): unknown;
  /** Reads to its end a result that must do its work before a transaction commits. */
  drain(this: void, result: unknown): Promise<unknown> | undefined;
  /** Has the call hold on if the result is still at work, and then returns what the caller gets. */
  follow(call: PooledCall, result: unknown): unknown;
}

/**
 * One call, from top to bottom: join, borrow, take turns, work, deliver, and let go. It keeps neither
 * its work nor its result, since leases and scopes outlive it.
 */
export class PooledCall implements HoldingCall, RunningCall {
  claims: readonly Claim[] = [];
  readonly request: RequestScope | undefined;
  readonly root: PooledCall;
  readonly holder: string;
  hasFailed = false;
  private readonly isHandler: boolean;
  private state: 'running' | 'streaming' | 'ended' = 'running';
  /** Set once nobody wants the result. */
  private cancellation: { reason: unknown } | undefined = undefined;
  private failure: Error | undefined = undefined;
  /** Stops what the call is waiting for: a borrow, or the end of its stream. */
  private stop: ((error?: unknown) => void) | undefined = undefined;
  /** The callees whose results may never be read, each with the way to close it if so. */
  private callees: Map<PooledCall, () => void> | undefined = undefined;
  private endListeners: (() => void)[] | undefined = undefined;

  constructor({ plan, isHandler }: Work, outer: Scope) {
    const isBackground = !isHandler && plan.uses.some((use) => use.isolated);
    const { request, root } = isBackground ? NO_SCOPE : outer;
    const route = request?.route;
    this.request = request;
    this.root = root && !root.hasEnded ? root : this;
    this.isHandler = isHandler;
    this.holder = route === undefined ? plan.label : isHandler ? route : `${plan.label} (${route})`;
  }

  get isRunning(): boolean {
    return this.state === 'running';
  }

  get hasEnded(): boolean {
    return this.state === 'ended';
  }

  get priority(): number | undefined {
    return this.claims.find(({ priority }) => priority !== undefined)?.priority;
  }

  get group(): string | undefined {
    return this.claims.find(({ group }) => group !== undefined)?.group;
  }

  get maxWaitMillis(): number | undefined {
    return this.claims.find(({ maxWaitMillis }) => maxWaitMillis !== undefined)?.maxWaitMillis;
  }

  /** Never throws. Returns a promise, unless neither the pools nor the work had to wait. */
  run(work: Work, outer: Scope): unknown {
    try {
      this.assertWanted();
      const given = { args: work.args, context: outer.request?.context };
      this.claims = work.plan.uses.map(
        (use) => new Claim(use, work.locator.get(use.name), this, outer, given),
      );
      // Joined before any wait, since the caller may not stay to await this call.
      for (const claim of this.claims) claim.join(outer);
    } catch (error) {
      return this.endWith(error);
    }
    return this.proceed(work, outer, outer.turns, 0);
  }

  /** Says that nobody wants the result. A method that has started is left to finish. */
  cancel(reason: unknown): void {
    this.cancellation ??= { reason };
    this.stop?.(this.isRunning ? reason : undefined);
  }

  mustFail(error: Error): void {
    this.failure ??= error;
  }

  /** Keeps the holds after the method has returned. `stop` must lead to `end()`. */
  holdUntilEnded(stop: (error?: unknown) => void): void {
    this.state = 'streaming';
    this.onCancel(stop);
    for (const { holding } of this.claims)
      if (this.state === 'streaming') holding!.addStreamer(this);
  }

  /** Has `close` called once the outermost call has failed, or it and its request are both over. */
  whenNeglected(close: () => void): void {
    if (this.root !== this && !this.hasEnded) (this.root.callees ??= new Map()).set(this, close);
  }

  interrupt(reason: unknown): void {
    if (this.state !== 'streaming') return;
    this.stop?.(reason);
    if (this.isHandler) this.request!.response?.cut();
  }

  /** A streamed chunk counts as use of the object. */
  touch(): void {
    for (const { holding } of this.claims) if (holding!.lease.tracksUse) holding!.lease.touch();
  }

  /** Tells `invalidateOn`, and any transaction that the call has joined, of its work's error. */
  judge(error: unknown): void {
    if (!this.hasEnded) for (const claim of this.claims) claim.judge(error);
  }

  ended(): Promise<void> {
    return new Promise((resolve) => (this.endListeners ??= []).push(resolve));
  }

  /** Resolves when the leases that this call was the last to hold are back in their pools. */
  end(): Promise<unknown> {
    if (this.hasEnded) return DONE;
    this.state = 'ended';
    this.stop = undefined;
    this.endListeners?.splice(0).forEach((listener) => listener());
    this.root.callees?.delete(this);
    if (this.callees?.size) this.request?.whenOver(() => this.closeUnreadResults());
    let returned: Promise<unknown> = DONE;
    for (const claim of this.claims) {
      const next = claim.end();
      if (next !== DONE) returned = returned === DONE ? next : Promise.all([returned, next]);
    }
    return returned;
  }

  /** Ends a call whose work threw, and then rejects. */
  fail(error: unknown): Promise<never> {
    this.judge(error);
    this.hasFailed = true;
    this.closeUnreadResults();
    return this.endWith(error);
  }

  /** Ends a call whose stream was dropped half read, which leaves its objects in an unknown state. */
  discard(): void {
    if (!this.hasEnded) for (const { holding } of this.claims) holding!.destroyOnReturn();
    void this.end();
  }

  /** Runs again after each claim has been served, and after each turn. Much can change in a wait. */
  private proceed(work: Work, outer: Scope, turns: Scope['turns'], turnsTaken: number): unknown {
    const { claims } = this;
    try {
      this.assertWanted();
      for (const { holding } of claims) holding?.lease.assertOpen();
    } catch (error) {
      return this.endWith(error);
    }
    const refused = (error: unknown) => this.endWith(error);
    const unserved = claims.find(({ isReady }) => !isReady);
    if (unserved)
      return unserved.acquire(outer, () => this.proceed(work, outer, turns, 0), refused);

    const index = claims.findIndex(({ use }, each) => use.exclusive && each >= turnsTaken);
    if (index < 0) return scopes.run(this.scopeIn(outer, work, turns), () => this.perform(work));
    const claim = claims[index]!;
    const subject = claim.transaction ?? claim.holding!;
    return takeTurn(subject, { ...outer, turns }, claim, claim).then((turn) => {
      (this.endListeners ??= []).push(() => turn.end());
      return this.proceed(work, outer, turn.turns, index + 1);
    }, refused);
  }

  private scopeIn(outer: Scope, { locator }: Work, turns: Scope['turns']): Scope {
    const { claims, request, root } = this;
    let { transactions } = outer;
    for (const claim of claims) transactions = claim.nestTransactions(transactions);
    const holdings = nestHoldings(outer, claims);
    return { holdings, transactions, turns, call: this, request, root, locator };
  }

  private perform(work: Work): unknown {
    try {
      const result = this.transact(work, 0);
      if (!isThenable(result)) return this.deliver(work, result);
      return Promise.resolve(result).then(
        (value) => this.deliver(work, value),
        (error: unknown) => this.fail(error),
      );
    } catch (error) {
      return this.fail(error);
    }
  }

  private transact(work: Work, index: number): unknown {
    const claim = this.claims[index];
    if (!claim) return work.perform(this.claims);
    if (!claim.use.transaction) return this.transact(work, index + 1);
    return claim.transact(() => this.transact(work, index + 1), work.drain);
  }

  private deliver(work: Work, result: unknown): unknown {
    if (this.failure) return this.fail(this.failure);
    try {
      const followed = work.follow(this, result);
      if (!this.isRunning) return followed;
    } catch (error) {
      return this.endWith(error);
    }
    const returned = this.end();
    return returned === DONE ? result : returned.then(() => result);
  }

  private assertWanted(): void {
    if (this.cancellation) throw this.cancellation.reason;
    if (this.isHandler) this.request!.assertAwaited();
  }

  /** Has `stop` called if the call is cancelled. Only a handler is cancelled with its request. */
  onCancel(stop: (error?: unknown) => void): void {
    this.stop = stop;
    if (this.cancellation) this.cancel(this.cancellation.reason);
    else if (this.isHandler) this.request!.whenOver((reason) => this.cancel(reason));
  }

  private endWith(error: unknown): Promise<never> {
    return this.end().then(() => Promise.reject(error));
  }

  private closeUnreadResults(): void {
    this.callees?.forEach((close) => close());
  }
}
