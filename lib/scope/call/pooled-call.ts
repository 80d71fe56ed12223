import type { PoolLease } from '../../core/engine/pool-lease.js';
import { lineUp } from '../../core/handle/take-turn.js';
import { DONE, isThenable } from '../../core/utils/promises.js';
import type { PoolLocator } from '../pool-locator.js';
import type { RequestScope } from '../request/request-scope.js';
import { type Scope, scopes } from '../scope.js';
import { Holding, type HoldingCall } from './holding.js';
import { type Claim, claimFor, nestHoldings, refuseSelfDeadlock } from './nesting.js';
import type { CallPlan } from './pool-use.js';

/** The work that a call does with its handles, and what becomes of the result. */
export interface Work {
  readonly args: unknown[];
  /** `handles` is in the order of the plan's uses. */
  perform(handles: object[]): unknown;
  /** Has the call linger if the result is still at work, and then returns what the caller gets. */
  follow(call: PooledCall, result: unknown): unknown;
}

/** One call's holds on its leases, from taking them until its work is over. */
export class PooledCall implements HoldingCall {
  readonly request: RequestScope | undefined;
  private state: 'running' | 'streaming' | 'ended' = 'running';
  private claims: Claim[] = [];
  /** Set once nobody wants the result. */
  private cancellation: { reason: unknown } | undefined = undefined;
  /** Stops what the call is now waiting for: a borrow, or the end of its stream. */
  private stop: ((error?: unknown) => void) | undefined = undefined;
  private cleanUps: (() => void)[] | undefined = undefined;

  constructor(
    readonly plan: CallPlan,
    private readonly locator: PoolLocator,
    private readonly outer: Scope,
    /** Whether the result is the answer to the request. */
    readonly isHandler: boolean,
    private readonly work: Work,
  ) {
    const isBackground = !isHandler && plan.uses.some((use) => use.isolated);
    this.request = isBackground ? undefined : outer.request;
  }

  get isRunning(): boolean {
    return this.state === 'running';
  }

  /** Never throws. Returns a promise, unless neither the pools nor the work had to wait. */
  run(): unknown {
    try {
      this.assertWanted();
      const { locator, outer, work } = this;
      this.claims = this.plan.uses.map((use) => claimFor(use, locator, outer, work.args));
    } catch (error) {
      return Promise.reject(error);
    }
    // Joined before any wait, since the caller may not stay to await this call.
    for (const { holding } of this.claims) holding?.hold();
    return this.proceed();
  }

  /** Says that nobody wants the result. A method that has started is left to finish. */
  cancel(reason: unknown): void {
    this.cancellation ??= { reason };
    this.stop?.(this.isRunning ? reason : undefined);
  }

  /** Keeps the holds after the method has returned. `stop` must lead to `end()`. */
  linger(stop: (error?: unknown) => void): void {
    this.state = 'streaming';
    this.stop = stop;
    for (const { holding } of this.claims) holding!.addStreamer(this);
    if (this.cancellation) this.stop?.();
    else this.followRequest();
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

  /** Resolves when the leases that this call was the last to hold are back in their pools. */
  end(): Promise<unknown> {
    if (this.state === 'ended') return DONE;
    this.state = 'ended';
    this.stop = undefined;
    this.cleanUps?.forEach((cleanUp) => cleanUp());
    let returned: Promise<unknown> = DONE;
    for (const { holding } of this.claims) {
      const next = holding?.letGo(this) ?? DONE;
      if (next !== DONE) returned = Promise.all([returned, next]);
    }
    return returned;
  }

  /** Asks `invalidateOn` about an error that the work threw. */
  judge(error: unknown): void {
    if (this.state === 'ended') return;
    for (const { holding, use } of this.claims) holding!.judge(error, use);
  }

  /** Ends the call, and then rejects with the work's error. */
  fail(error: unknown): Promise<never> {
    this.judge(error);
    return this.giveUp(error);
  }

  /** Ends a call whose stream was dropped half read, which leaves its objects in an unknown state. */
  discard(): void {
    if (this.state !== 'ended') for (const { holding } of this.claims) holding!.spoil();
    void this.end();
  }

  /** Takes the next step towards the work: a borrow, a turn, or the work itself. */
  private proceed(turnsTaken = 0): unknown {
    try {
      for (const claim of this.claims) {
        const waiting = claim.holding ? undefined : this.borrow(claim);
        if (waiting) return waiting;
      }
      const next = this.claims.findIndex(({ use }, index) => use.exclusive && index >= turnsTaken);
      if (next >= 0) return this.takeTurn(next);
    } catch (error) {
      return this.giveUp(error);
    }
    const holdings = this.claims.map(({ holding }) => holding!);
    const { locator, request } = this;
    const scope = { holdings: nestHoldings(this.outer, holdings), request, locator };
    return scopes.run(scope, () => this.perform(holdings));
  }

  /** Returns the call's outcome if the borrow has to wait. */
  private borrow(claim: Claim): Promise<unknown> | undefined {
    refuseSelfDeadlock(claim, this.outer);
    const { pool, key, use } = claim;
    const keep = (lease: PoolLease<object>) => {
      claim.holding = new Holding(pool, key, lease, this, use);
    };
    const lease = pool.engine.lender.borrow(key, {
      holder: this.holder(),
      maxWaitMillis: use.maxWaitMillis,
      onWait: (withdraw) => {
        this.stop = withdraw;
        this.followRequest();
      },
    });
    if (lease instanceof Promise) {
      return lease.then(keep).then(
        () => this.resume(0),
        (error: unknown) => this.giveUp(error),
      );
    }
    keep(lease);
    return undefined;
  }

  private takeTurn(index: number): Promise<unknown> {
    const ended = new Promise<void>((resolve) => (this.cleanUps ??= []).push(resolve));
    return new Promise((resolve) => {
      void lineUp(this.claims[index]!.holding!.handle, () => {
        resolve(this.resume(index + 1));
        return ended;
      });
    });
  }

  private resume(turnsTaken: number): unknown {
    this.stop = undefined;
    try {
      this.assertWanted();
      for (const { holding } of this.claims) holding?.lease.assertOpen();
    } catch (error) {
      return this.giveUp(error);
    }
    return this.proceed(turnsTaken);
  }

  private perform(holdings: Holding[]): unknown {
    try {
      const result = this.work.perform(holdings.map(({ handle }) => handle));
      if (!isThenable(result)) return this.deliver(result);
      return Promise.resolve(result).then(
        (value) => this.deliver(value),
        (error: unknown) => this.fail(error),
      );
    } catch (error) {
      return this.fail(error);
    }
  }

  private deliver(result: unknown): unknown {
    try {
      const followed = this.work.follow(this, result);
      if (this.state !== 'running') return followed;
    } catch (error) {
      return this.giveUp(error);
    }
    const returned = this.end();
    return returned === DONE ? result : returned.then(() => result);
  }

  private giveUp(error: unknown): Promise<never> {
    return this.end().then(() => Promise.reject(error));
  }

  private assertWanted(): void {
    if (this.cancellation) throw this.cancellation.reason;
    if (this.isHandler) this.request!.assertAwaited();
  }

  private followRequest(): void {
    if (this.isHandler) this.request!.whenOver((reason) => this.cancel(reason));
  }

  private holder(): string {
    const route = this.request?.route;
    if (route === undefined) return this.plan.label;
    return this.isHandler ? route : `${this.plan.label} (${route})`;
  }
}
