import type { AnyPool } from '../core/base-generic-object-pool.js';
import type { InternalLease } from '../core/interfaces/pool-internals.interface.js';
import { DONE } from '../core/utils/promises.js';
import type { PoolKey } from './caller.js';
import type { RunningRequest } from './running-request.interface.js';

type InvalidateOn = ((error: unknown) => boolean) | undefined;

/** What a shared lease needs to know of a call. */
interface HoldingCall {
  readonly isRunning: boolean;
  /** The request that the call is part of. */
  readonly request: RunningRequest | undefined;
  /** Stops the stream or the reply that the call has left behind. */
  interrupt(reason: unknown): void;
}

/** A lease that calls share. It counts their holds, and goes back when the last one ends. */
export class SharedLease implements PoolKey {
  /** The call that borrowed it, if it was one. */
  private borrower: HoldingCall | undefined = undefined;
  /** The borrower's `invalidateOn`, which also hears of errors from the calls that joined it. */
  private invalidateOn: InvalidateOn = undefined;
  /** The first is the borrower's. Once it reaches zero, it never rises again. */
  private holds = 1;
  /** The calls whose methods have returned, but whose streams or replies are still open. */
  private streamers: Set<HoldingCall> | undefined = undefined;
  private mustDestroy = false;
  private controller: AbortController | undefined = undefined;
  private attached: object | undefined = undefined;
  private successor: SharedLease | undefined = undefined;

  constructor(
    readonly pool: AnyPool,
    readonly key: string | undefined,
    readonly lease: InternalLease<object>,
    /** The pool that the object belongs to. A replica lends on behalf of its primary. */
    readonly lender = pool,
  ) {}

  /** The lease that does this one's work: itself, unless it has moved. */
  get current(): SharedLease {
    return this.successor ?? this;
  }

  /** Takes over the hold on `successor`, and ends it with its own last. */
  moveTo(successor: SharedLease): void {
    this.successor = successor;
  }

  get handle(): object {
    const { handle } = this.lease;
    handle.reportWorkTo(this);
    return handle.proxy;
  }

  /** What a layer above keeps for as long as this lease lasts. */
  get attachment(): object | undefined {
    return this.attached;
  }

  attach(attachment: object): void {
    this.attached = attachment;
  }

  /** Stays true after a revocation, for as long as the work goes on. */
  get isHeld(): boolean {
    return this.holds > 0;
  }

  /** Not `AbortSignal.any()`, which keeps a signal that has a listener alive until it aborts. */
  get signal(): AbortSignal {
    if (!this.controller) {
      const controller = (this.controller = new AbortController());
      this.lease.onRevoked((reason) => controller.abort(reason));
      this.borrower?.request?.whenCutShort((reason) => controller.abort(reason));
    }
    return this.controller.signal;
  }

  /** Whether it has the session, such as a tenant's settings, that the running code wants. */
  hasSession(wanted = wantedSession(this.lender)): boolean {
    return this.lender.internals.factory.session?.same(wanted, this.lease.session) ?? true;
  }

  setBorrower(call: HoldingCall, invalidateOn: InvalidateOn): void {
    this.borrower = call;
    this.invalidateOn = invalidateOn;
    // Shutdown finds an endless reply by way of the handle.
    if (call.request) this.lease.handle.reportWorkTo(this);
  }

  hold(): void {
    this.holds++;
  }

  holdUntil(work: Promise<unknown>): void {
    if (!this.isHeld) return;
    const letGo = () => void this.letGo();
    this.hold();
    work.then(letGo, letGo);
  }

  letGo(call?: HoldingCall): Promise<void> {
    if (call) this.streamers?.delete(call);
    if (--this.holds > 0) return DONE;
    // Contexts outlive a lease, and through its borrower each would keep the one before it alive.
    this.borrower = undefined;
    void this.successor?.letGo();
    return this.mustDestroy ? this.lease.invalidate() : this.lease.release();
  }

  /** Has the object destroyed, once its last user is done with it. */
  destroyOnReturn(): void {
    this.mustDestroy = true;
    // A lease from `pool.use()` is returned by its borrower, not by the last hold.
    this.lease.destroyOnReturn();
    this.successor?.destroyOnReturn();
  }

  /** Asks the `invalidateOn` of the call that failed, and that of the borrower. */
  invalidateIfBroken(error: unknown, invalidateOn: InvalidateOn): void {
    const tests = new Set([invalidateOn, this.invalidateOn]);
    try {
      if ([...tests].some((isBroken) => isBroken?.(error))) this.destroyOnReturn();
    } catch {
      // The caller is owed the original error, and an object in doubt is not lent again.
      this.destroyOnReturn();
    }
  }

  addStreamer(call: HoldingCall): void {
    this.lease.handle.reportWorkTo(this);
    if (this.lease.signal.aborted) return call.interrupt(this.lease.signal.reason);
    if (this.streamers) return void this.streamers.add(call);
    const streamers = (this.streamers = new Set([call]));
    this.lease.onRevoked((reason) => streamers.forEach((each) => each.interrupt(reason)));
  }

  /** Revokes the lease if it is held for a stream or a reply, which need never end by itself. */
  revokeIfStreaming(): void {
    const response = this.borrower?.request?.response;
    if (this.borrower?.isRunning ? !response?.isUnderWay : !this.streamers?.size) return;
    this.lender.internals.revokeAtShutdown(this.lease);
    if (response?.isUnderWay) response.cut();
  }
}

/** What the factory's session hooks give for the running code. */
export function wantedSession(pool: AnyPool): unknown {
  return pool.internals.factory.session?.wanted();
}

/** The innermost of `held` that is for this pool and key. */
export function leaseOf(held: readonly SharedLease[], { pool, key }: PoolKey) {
  if (held.length === 0) return undefined;
  return held.findLast((each) => each.pool === pool && each.key === key)?.current;
}

/** The one of the callers' leases that the running code may share, if any. */
export function joinable(held: readonly SharedLease[], poolKey: PoolKey) {
  const shared = leaseOf(held, poolKey);
  if (!shared?.isHeld || !shared.hasSession()) return undefined;
  // A fresh object in place of a revoked one would run the rest of the work elsewhere.
  shared.lease.assertOpen();
  return shared;
}

/** Ended leases of the same pools are dropped, so that a chain of calls cannot grow without end. */
export function withLeases(
  outer: readonly SharedLease[],
  own: readonly SharedLease[],
): readonly SharedLease[] {
  if (outer.length === 0) return own;
  const isReplaced = (old: SharedLease) =>
    own.some((lease) => lease === old || (lease.pool === old.pool && !old.isHeld));
  return [...outer.filter((old) => !isReplaced(old)), ...own];
}

export function revokeStreamingLeases(pool: AnyPool): void {
  for (const { handle } of pool.internals.leases()) {
    if (handle.pendingWork instanceof SharedLease) handle.pendingWork.revokeIfStreaming();
  }
}
