import type { InternalLease } from '../../core/interfaces/pool-internals.interface.js';
import { lineUp } from '../../core/handle/take-turn.js';
import { DONE, isThenable } from '../../core/utils/promises.js';
import type { PoolLocator } from '../pool-locator.js';
import { NO_SCOPE, type Scope, scopes } from '../scope.js';
import { Holding } from './holding.js';
import { type Claim, claimFor, nestHoldings, refuseSelfDeadlock } from './nesting.js';
import type { CallPlan } from './pool-use.js';
import { PooledCall } from './pooled-call.js';

/** What a call does with its handles, and what becomes of the result. */
export interface Work {
  readonly plan: CallPlan;
  readonly locator: PoolLocator;
  readonly isHandler: boolean;
  readonly args: unknown[];
  /** `holdings` is in the order of the plan's uses. */
  perform(holdings: readonly Holding[]): unknown;
  /** Has the call linger if the result is still at work, and then returns what the caller gets. */
  follow(call: PooledCall, result: unknown): unknown;
}

/** Takes a call through its steps: join, borrow, take turns, work, deliver. */
export class CallRunner {
  readonly call: PooledCall;

  constructor(
    private readonly work: Work,
    private readonly outer: Scope,
  ) {
    const isBackground = !work.isHandler && work.plan.uses.some((use) => use.isolated);
    const { request, root } = isBackground ? NO_SCOPE : outer;
    this.call = new PooledCall(request, work.isHandler, root);
  }

  /** Never throws. Returns a promise, unless neither the pools nor the work had to wait. */
  run(): unknown {
    const { call, outer, work } = this;
    try {
      call.assertWanted();
      call.claims = work.plan.uses.map((use) => claimFor(use, work.locator, outer, work.args));
    } catch (error) {
      return Promise.reject(error);
    }
    // Joined before any wait, since the caller may not stay to await this call.
    for (const { holding } of call.claims) holding?.hold();
    return this.proceed(0);
  }

  private proceed(turnsTaken: number): unknown {
    const { call } = this;
    try {
      for (const claim of call.claims) {
        const waiting = claim.holding ? undefined : this.borrow(claim);
        if (waiting) return waiting;
      }
    } catch (error) {
      return call.endWith(error);
    }
    const next = call.claims.findIndex(({ use }, index) => use.exclusive && index >= turnsTaken);
    if (next >= 0) return this.takeTurn(next);
    const own = call.claims.map(({ holding }) => holding!);
    const holdings = nestHoldings(this.outer, own);
    const scope = { holdings, request: call.request, root: call.root, locator: this.work.locator };
    return scopes.run(scope, () => this.perform(own));
  }

  /** Returns the call's outcome if the borrow has to wait. */
  private borrow(claim: Claim): Promise<unknown> | undefined {
    const { call } = this;
    const { pool, key, use } = claim;
    refuseSelfDeadlock(claim, this.outer);
    const keep = (lease: InternalLease<object>) =>
      (claim.holding = new Holding(claim, lease, call));
    const lease = pool.internals.borrow(key, {
      holder: this.holder(),
      maxWaitMillis: use.maxWaitMillis,
      onWait: (withdraw) => call.onCancel(withdraw),
    });
    if (!(lease instanceof Promise)) return void keep(lease);
    return lease.then(
      (served) => keep(served) && this.resume(0),
      (error: unknown) => call.endWith(error),
    );
  }

  private takeTurn(index: number): Promise<unknown> {
    const ended = this.call.ended();
    return new Promise((resolve) => {
      void lineUp(this.call.claims[index]!.holding!.handle, () => {
        resolve(this.resume(index + 1));
        return ended;
      });
    });
  }

  /** Much can change during a wait. */
  private resume(turnsTaken: number): unknown {
    const { call } = this;
    try {
      call.assertWanted();
      for (const { holding } of call.claims) holding?.lease.assertOpen();
    } catch (error) {
      return call.endWith(error);
    }
    return this.proceed(turnsTaken);
  }

  private perform(holdings: Holding[]): unknown {
    try {
      const result = this.work.perform(holdings);
      if (!isThenable(result)) return this.deliver(result);
      return Promise.resolve(result).then(
        (value) => this.deliver(value),
        (error: unknown) => this.call.fail(error),
      );
    } catch (error) {
      return this.call.fail(error);
    }
  }

  private deliver(result: unknown): unknown {
    const { call } = this;
    try {
      const followed = this.work.follow(call, result);
      if (!call.isRunning) return followed;
    } catch (error) {
      return call.endWith(error);
    }
    const returned = call.end();
    return returned === DONE ? result : returned.then(() => result);
  }

  private holder(): string {
    const { label } = this.work.plan;
    const route = this.call.request?.route;
    if (route === undefined) return label;
    return this.call.isHandler ? route : `${label} (${route})`;
  }
}
