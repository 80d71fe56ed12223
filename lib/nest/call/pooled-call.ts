import {
  innermostLease,
  onReplicas,
  type RunningCall,
  variantOf,
} from '../../context/async-context.js';
import { Cancellation } from '../../context/cancellation.js';
import { HeldLock } from '../../context/lock.js';
import { ReadHistory } from '../../context/read-history.js';
import { withLeases } from '../../context/shared-lease.js';
import { integer } from '../../core/config/value-types.js';
import { DONE, isThenable } from '../../core/utils/promises.js';
import { DataSource } from '../../sql/data-source.js';
import type { PoolLocator } from '../pool-locator.js';
import type { RequestContext } from '../request/request-context.js';
import { followResult } from '../results/follow-result.js';
import type { HeldCall } from '../results/hold-for-result.js';
import { currentContext, NO_CONTEXT, type CallContext, contextStorage } from '../call-context.js';
import { armTriggers, type CallEnding } from './cancel-triggers.js';
import { Claim } from './claim.js';
import { type CallPlan, type PoolUse, valueOf } from './pool-use.js';
import { checkTransactional, SqlClaim } from './sql-claim.js';

/** A method or a block, with its arguments. It is run once for each `PooledCall`. */
export interface Work {
  readonly plan: CallPlan;
  readonly locator: PoolLocator;
  /** Where it was asked for. */
  readonly context: CallContext;
  /** Whether the result is the answer to the request. */
  readonly isHandler: boolean;
  readonly args: unknown[];
  /** Calls the user's function, with the handles that it takes from `call`. */
  invoke(call: PooledCall): unknown;
}

/**
 * One call, from top to bottom: claim, join or borrow, lock, work, deliver, and let go. It keeps
 * neither its work nor its result, since leases and contexts outlive it.
 */
export class PooledCall implements RunningCall, HeldCall {
  readonly request: RequestContext | undefined;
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
  readonly cancellation: Cancellation | undefined;
  private readonly disarm: ((ending: CallEnding) => void) | undefined = undefined;
  private failure: Error | undefined = undefined;
  /** Stops what the call is waiting for: a borrow, or the end of its stream. */
  private stop: ((error?: unknown) => void) | undefined = undefined;
  /** The callees whose results may never be read, each with the way to close it if so. */
  private callees: Map<PooledCall, () => void> | undefined = undefined;
  private returnChecks: (() => void)[] | undefined = undefined;
  private endListeners: (() => void)[] | undefined = undefined;

  private constructor({ plan, isHandler }: Work, outer: CallContext) {
    const isBackground = !isHandler && plan.uses.some((use) => use.isolated);
    const { request, root, cancellation } = isBackground ? NO_CONTEXT : outer;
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
    // Lazy work that was made outside any context joins the one that starts it.
    const outer = work.context === NO_CONTEXT ? currentContext() : work.context;
    const call = new PooledCall(work, outer);
    const { replicaReads } = work.plan;
    return {
      call,
      outcome: call.run(work, replicaReads ? onReplicas(outer, replicaReads) : outer),
    };
  }

  // Getting the leases

  private run(work: Work, outer: CallContext): unknown {
    try {
      this.assertWanted();
      this.claims = work.plan.uses.map((use) => this.claim(use, work, outer));
      for (let index = 1; index < this.claims.length; index++) this.claims[index]!.reserve(outer);
    } catch (error) {
      return this.endWith(error);
    }
    return this.proceed(work, outer, outer.lock, 0);
  }

  /** A key, a priority or a group that the call does not give is its caller's. */
  private claim(use: PoolUse, { locator, args }: Work, outer: CallContext): Claim {
    const pool = locator.get(use.name);
    const given = { args, context: outer.request?.context };
    const key = pool.internals.isKeyed
      ? pool.checkKey(valueOf(use.key ?? innermostLease(outer, pool)?.key, given))
      : undefined;
    const asked = valueOf(use.priority, given) ?? outer.call?.priority;
    const priority = typeof asked === 'string' ? (integer.parse(asked) ?? asked) : asked;
    const group = valueOf(use.group, given) ?? outer.call?.group;
    if (use.transaction) checkTransactional(pool);
    return new (DataSource.find(pool) ? SqlClaim : Claim)(this, use, pool, key, priority, group);
  }

  /** Runs again after each claim has been served, and after each lock. Much can change in a wait. */
  private proceed(
    work: Work,
    outer: CallContext,
    lock: HeldLock | undefined,
    locked: number,
  ): unknown {
    const { claims } = this;
    try {
      this.assertWanted();
      for (const { shared } of claims) shared?.lease.assertOpen();
    } catch (error) {
      return this.endWith(error);
    }
    const refused = (error: unknown) => this.endWith(error);
    const unserved = claims.find(({ shared }) => !shared);
    if (unserved) return unserved.acquire(outer, () => this.proceed(work, outer, lock, 0), refused);

    const index = claims.findIndex(({ use }, each) => use.exclusive && each >= locked);
    if (index < 0)
      return contextStorage.run(this.contextIn(outer, work, lock), () => this.perform(work));
    const claim = claims[index]!;
    return HeldLock.acquire(claim.lockSubject, lock, claim, claim).then((own) => {
      (this.endListeners ??= []).push(() => own.release());
      return this.proceed(work, outer, own, index + 1);
    }, refused);
  }

  // Doing the work

  private contextIn(
    outer: CallContext,
    { locator }: Work,
    lock: HeldLock | undefined,
  ): CallContext {
    const { claims, request, root, cancellation } = this;
    const { replicaReads, readHistory = new ReadHistory() } = outer;
    // A call that borrows nothing leaves its caller the owner of the leases.
    if (claims.length === 0) return variantOf(outer, { root, locator, cancellation, readHistory });
    let { transactions } = outer;
    for (const claim of claims) transactions = claim.transactionsIn(transactions);
    const own = claims.map(({ shared }) => shared!);
    const leases = withLeases(outer.leases, own);
    return {
      leases,
      transactions,
      lock,
      call: this,
      request,
      root,
      locator,
      cancellation,
      replicaReads,
      readHistory,
    };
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
    return claim.run(() => this.invoke(work, index + 1));
  }

  /** The handle for one of the plan's uses. */
  handleOf(index: number): object | undefined {
    return this.claims[index]?.handle;
  }

  /** The call ends here, unless its result or its reply is still at work. */
  private deliver(work: Work, result: unknown): unknown {
    this.returnChecks?.splice(0).forEach((check) => check());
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
    for (const { shared } of this.claims) if (this.state === 'streaming') shared!.addStreamer(this);
  }

  whenNeglected(close: () => void): void {
    if (this.root !== this && !this.hasEnded) (this.root.callees ??= new Map()).set(this, close);
  }

  stopOnRollback(): void {
    for (const claim of this.claims) claim.whenRolledBack((refusal) => this.interrupt(refusal));
  }

  end(): Promise<unknown> {
    if (this.hasEnded) return DONE;
    this.state = 'ended';
    this.stop = undefined;
    this.disarm?.(this.hasFailed ? 'failed' : 'returned');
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

  ended(): Promise<void> {
    return new Promise((resolve) => (this.endListeners ??= []).push(resolve));
  }

  onError(error: unknown): void {
    if (this.hasEnded) return;
    for (const claim of this.claims) claim.onError(error);
  }

  fail(error: unknown): Promise<never> {
    this.onError(error);
    this.hasFailed = true;
    this.closeUnreadResults();
    return this.endWith(error);
  }

  discard(): void {
    if (!this.hasEnded) for (const { shared } of this.claims) shared!.destroyOnReturn();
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
    this.disarm?.('left');
  }

  interrupt(reason: unknown): void {
    if (this.state !== 'streaming') return;
    this.stop?.(reason);
    if (this.isHandler) this.request!.response?.cut();
  }

  mustFail(error: Error): void {
    this.failure ??= error;
  }

  beforeReturn(check: () => void): void {
    if (this.isRunning) (this.returnChecks ??= []).push(check);
  }

  assertNotFailed(): void {
    if (this.failure) throw this.failure;
  }

  private assertWanted(): void {
    if (this.unwanted) throw this.unwanted.reason;
    if (this.isHandler) this.request!.assertAwaited();
  }

  /** Has `stop` called if the call is cancelled. Only a handler is cancelled with its request. */
  onCancel(stop: (error?: unknown) => void): void {
    this.stop = stop;
    if (this.unwanted) this.cancel(this.unwanted.reason);
    else if (this.isHandler) this.request!.whenOver((reason) => this.cancel(reason));
  }

  // What nested calls, leases and results ask of it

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
    for (const { shared } of this.claims) if (shared!.lease.tracksUse) shared!.lease.touch();
  }
}
