import { Cancellation } from '../../context/cancellation.js';
import { borrow, type Holding, joinable, type LoanRequest, nest } from '../../context/holding.js';
import { innermostHolding, type RunningCall } from '../../context/scope.js';
import { shareIfSql } from '../../sql/sql-handle.js';
import { takeTurn } from '../../context/turns.js';
import { integer } from '../../core/config/value-types.js';
import { DONE, isThenable } from '../../core/utils/promises.js';
import type { PoolLocator } from '../pool-locator.js';
import type { RequestScope } from '../request/request-scope.js';
import { followResult } from '../results/follow-result.js';
import type { HeldCall } from '../results/hold-for-result.js';
import { currentScope, NO_SCOPE, type Scope, scopes } from '../scope.js';
import { armTriggers } from './cancel-triggers.js';
import { type CallPlan, type PoolUse, valueOf } from './pool-use.js';
import { SqlClaim } from './sql-claim.js';

/** A method or a block, with its arguments. It is run once for each `PooledCall`. */
export interface Work {
  readonly plan: CallPlan;
  readonly locator: PoolLocator;
  /** Where it was asked for. */
  readonly scope: Scope;
  /** Whether the result is the answer to the request. */
  readonly isHandler: boolean;
  readonly args: unknown[];
  /** Calls the user's function, with the handles that it takes from `call`. */
  invoke(call: PooledCall): unknown;
}

/** What a call asks of one pool, and what it has got. */
interface Claim extends LoanRequest {
  readonly use: PoolUse;
  readonly priority: number | undefined;
  /** The claim has one hold on it. */
  holding: Holding | undefined;
  isReady: boolean;
  /** Set if the call asks for a transaction, or could meet a caller's. */
  sql: SqlClaim | undefined;
}

/**
 * One call, from top to bottom: claim, join or borrow, take turns, work, deliver, and let go. It keeps
 * neither its work nor its result, since leases and scopes outlive it.
 */
export class PooledCall implements RunningCall, HeldCall {
  readonly request: RequestScope | undefined;
  readonly holder: string;
  hasFailed = false;
  private readonly root: PooledCall;
  private readonly isHandler: boolean;
  /** In the order of the plan's uses. */
  private claims: readonly Claim[] = [];
  private state: 'running' | 'streaming' | 'ended' = 'running';
  /** Set once nobody wants the result. */
  private unwanted: { reason: unknown } | undefined = undefined;
  /** Its own if it is cancellable, and otherwise its caller's. */
  private readonly cancellation: Cancellation | undefined;
  private readonly disarm: ((wasLeft?: boolean) => void) | undefined = undefined;
  private failure: Error | undefined = undefined;
  /** Stops what the call is waiting for: a borrow, or the end of its stream. */
  private stop: ((error?: unknown) => void) | undefined = undefined;
  /** The callees whose results may never be read, each with the way to close it if so. */
  private callees: Map<PooledCall, () => void> | undefined = undefined;
  private endListeners: (() => void)[] | undefined = undefined;

  private constructor({ plan, isHandler }: Work, outer: Scope) {
    const isBackground = !isHandler && plan.uses.some((use) => use.isolated);
    const { request, root, cancellation } = isBackground ? NO_SCOPE : outer;
    const route = request?.route;
    this.request = request;
    this.root = root && !root.hasEnded ? root : this;
    this.isHandler = isHandler;
    this.holder = route === undefined ? plan.label : isHandler ? route : `${plan.label} (${route})`;
    this.cancellation = plan.triggers ? new Cancellation(cancellation) : cancellation;
    if (!plan.triggers) return;
    const owesAnswer = () => isHandler && !plan.repliesItself && this.isRunning;
    this.disarm = armTriggers(this.cancellation!, plan.triggers, this, owesAnswer);
  }

  /** Never throws. `outcome` is a promise, unless neither the pools nor the work had to wait. */
  static start(work: Work): { call: PooledCall; outcome: unknown } {
    // Lazy work that was made outside any scope joins the one that starts it.
    const outer = work.scope === NO_SCOPE ? currentScope() : work.scope;
    const call = new PooledCall(work, outer);
    return { call, outcome: call.run(work, outer) };
  }

  // Getting the leases

  private run(work: Work, outer: Scope): unknown {
    try {
      this.assertWanted();
      this.claims = work.plan.uses.map((use) => this.claim(use, work, outer));
      // Joined before any wait, since the caller may not stay to await this call.
      for (const claim of this.claims) this.join(claim, outer);
    } catch (error) {
      return this.endWith(error);
    }
    return this.proceed(work, outer, outer.turns, 0);
  }

  /** A key, a priority or a group that the call does not give is its caller's. */
  private claim(use: PoolUse, { locator, args }: Work, outer: Scope): Claim {
    const pool = locator.get(use.name);
    const given = { args, context: outer.request?.context };
    const key = pool.internals.isKeyed
      ? pool.checkKey(valueOf(use.key ?? innermostHolding(outer, pool)?.key, given))
      : undefined;
    const priority = valueOf(use.priority, given) ?? outer.call?.priority;
    const claim: Claim = {
      use,
      pool,
      key,
      holder: this.holder,
      maxWaitMillis: use.maxWaitMillis,
      priority: typeof priority === 'string' ? (integer.parse(priority) ?? priority) : priority,
      group: valueOf(use.group, given) ?? outer.call?.group,
      onWait: this.onCancel.bind(this),
      prepare: shareIfSql,
      holding: undefined,
      isReady: false,
      sql: undefined,
    };
    if (use.transaction || outer.transactions || outer.holdings.length > 0)
      claim.sql = new SqlClaim(claim, use);
    return claim;
  }

  /** Takes a hold on what the caller has, if the call may share it. Never waits. */
  private join(claim: Claim, outer: Scope): void {
    const { pool, key, use, sql } = claim;
    if (use.isolated) return;
    const transaction = sql?.around(outer);
    claim.holding = transaction
      ? sql!.join(transaction, outer)
      : joinable(outer.holdings, pool, key);
    claim.holding?.hold();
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
      return this.acquire(unserved, outer, () => this.proceed(work, outer, turns, 0), refused);

    const index = claims.findIndex(({ use }, each) => use.exclusive && each >= turnsTaken);
    if (index < 0) return scopes.run(this.scopeIn(outer, work, turns), () => this.perform(work));
    const claim = claims[index]!;
    const subject = claim.sql?.transaction ?? claim.holding!;
    return takeTurn(subject, { ...outer, turns }, claim, claim).then((turn) => {
      (this.endListeners ??= []).push(() => turn.end());
      return this.proceed(work, outer, turn.turns, index + 1);
    }, refused);
  }

  /** Gets a lease that the call can start on, and returns what `next` or `refused` does. */
  private acquire(
    claim: Claim,
    outer: Scope,
    next: () => unknown,
    refused: (error: unknown) => unknown,
  ): unknown {
    const { holding: shared, sql } = claim;
    const keep = (holding: Holding) => {
      claim.holding = holding;
      claim.isReady = true;
      if (holding !== shared) holding.setBorrower(this, claim.use.invalidateOn);
      sql?.take(holding);
    };
    if (!shared) {
      const commit = sql?.pendingCommit(outer);
      if (commit) return commit.then(() => this.join(claim, outer)).then(next, refused);
      return borrow(claim, outer.holdings, (own) => (keep(own), next()), refused);
    }
    if (!sql?.isBusy(shared)) return (keep(shared), next());
    claim.holding = undefined;
    return sql.freeOrOther(shared, outer, keep).then(next, refused);
  }

  // Doing the work

  private scopeIn(outer: Scope, { locator }: Work, turns: Scope['turns']): Scope {
    const { claims, request, root, cancellation } = this;
    // A call that is only cancellable changes nothing else for its callees.
    const call = claims.length > 0 ? this : outer.call;
    let { transactions } = outer;
    for (const { sql } of claims) if (sql) transactions = sql.nest(transactions);
    const own = claims.map(({ holding }) => holding!);
    const holdings = nest(outer.holdings, own);
    return { holdings, transactions, turns, call, request, root, locator, cancellation };
  }

  private perform(work: Work): unknown {
    try {
      const result = this.invoke(work, 0);
      if (!isThenable(result)) return this.deliver(work, result);
      return Promise.resolve(result).then(
        (value) => this.deliver(work, value),
        (error: unknown) => this.fail(error),
      );
    } catch (error) {
      return this.fail(error);
    }
  }

  /** Calls the work inside the transactions that the claims from `index` on ask for, if any. */
  private invoke(work: Work, index: number): unknown {
    const claim = this.claims[index];
    if (!claim) return work.invoke(this);
    if (!claim.use.transaction) return this.invoke(work, index + 1);
    return claim.sql!.transact(claim.holding!, () => this.invoke(work, index + 1));
  }

  /** The handle for one of the plan's uses. */
  handleOf(index: number): object | undefined {
    const { holding, sql } = this.claims[index] ?? {};
    return holding && (sql ? sql.bind(holding.handle) : holding.handle);
  }

  /** The call ends here, unless its result or its reply is still at work. */
  private deliver(work: Work, result: unknown): unknown {
    if (this.failure) return this.fail(this.failure);
    let followed: unknown;
    try {
      followed = followResult(this, result, () => PooledCall.start(work));
      const isReplying = work.plan.repliesItself && this.isHandler && this.request?.response;
      // The call is cancelled when the response closes. A closure would keep the result until then.
      if (isReplying && this.isRunning) this.holdUntilEnded(this.end.bind(this));
      if (!this.isRunning) return followed;
    } catch (error) {
      return this.endWith(error);
    }
    const returned = this.end();
    return returned === DONE ? followed : returned.then(() => followed);
  }

  // Letting go

  holdUntilEnded(stop: (error?: unknown) => void): void {
    this.state = 'streaming';
    this.onCancel(stop);
    for (const { holding } of this.claims)
      if (this.state === 'streaming') holding!.addStreamer(this);
  }

  whenNeglected(close: () => void): void {
    if (this.root !== this && !this.hasEnded) (this.root.callees ??= new Map()).set(this, close);
  }

  stopOnRollback(): void {
    for (const { sql } of this.claims) sql?.whenRolledBack((refusal) => this.interrupt(refusal));
  }

  end(): Promise<unknown> {
    if (this.hasEnded) return DONE;
    this.state = 'ended';
    this.stop = undefined;
    this.disarm?.();
    this.endListeners?.splice(0).forEach((listener) => listener());
    this.root.callees?.delete(this);
    if (this.callees?.size) this.request?.whenOver(() => this.closeUnreadResults());
    let returned: Promise<unknown> = DONE;
    for (const { sql, holding } of this.claims) {
      sql?.end();
      const next = holding?.letGo(this) ?? DONE;
      if (next !== DONE) returned = returned === DONE ? next : Promise.all([returned, next]);
    }
    return returned;
  }

  ended(): Promise<void> {
    return new Promise((resolve) => (this.endListeners ??= []).push(resolve));
  }

  judge(error: unknown): void {
    if (this.hasEnded) return;
    for (const { holding, use, sql } of this.claims) {
      holding?.judge(error, use.invalidateOn);
      sql?.judge(error);
    }
  }

  fail(error: unknown): Promise<never> {
    this.judge(error);
    this.hasFailed = true;
    this.closeUnreadResults();
    return this.endWith(error);
  }

  discard(): void {
    if (!this.hasEnded) for (const { holding } of this.claims) holding!.destroyOnReturn();
    void this.end();
  }

  private endWith(error: unknown): Promise<never> {
    return this.end().then(() => Promise.reject(error));
  }

  private closeUnreadResults(): void {
    this.callees?.forEach((close) => close());
  }

  // Being stopped from outside

  cancel(reason: unknown): void {
    this.unwanted ??= { reason };
    this.stop?.(this.isRunning ? reason : undefined);
  }

  unsubscribed(): void {
    this.disarm?.(true);
  }

  interrupt(reason: unknown): void {
    if (this.state !== 'streaming') return;
    this.stop?.(reason);
    if (this.isHandler) this.request!.response?.cut();
  }

  mustFail(error: Error): void {
    this.failure ??= error;
  }

  private assertWanted(): void {
    if (this.unwanted) throw this.unwanted.reason;
    if (this.isHandler) this.request!.assertAwaited();
  }

  /** Has `stop` called if the call is cancelled. Only a handler is cancelled with its request. */
  private onCancel(stop: (error?: unknown) => void): void {
    this.stop = stop;
    if (this.unwanted) this.cancel(this.unwanted.reason);
    else if (this.isHandler) this.request!.whenOver((reason) => this.cancel(reason));
  }

  // What nested calls, holdings and results ask of it

  get isRunning(): boolean {
    return this.state === 'running';
  }

  get hasEnded(): boolean {
    return this.state === 'ended';
  }

  get poolName(): string | undefined {
    return this.claims[0]?.pool.name;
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

  touch(): void {
    for (const { holding } of this.claims) if (holding!.lease.tracksUse) holding!.lease.touch();
  }
}
