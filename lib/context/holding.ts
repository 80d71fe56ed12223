import type { AnyPool } from '../core/base-generic-object-pool.js';
import { listHolders } from '../core/errors/describe-holders.js';
import { PoolError } from '../core/index.js';
import type {
  InternalBorrowOptions,
  InternalLease,
} from '../core/interfaces/pool-internals.interface.js';
import { DONE } from '../core/utils/promises.js';
import { describePool } from '../core/utils/text.js';
import { runLoanHooks } from '../sql/drop-in-registry.js';
import type { RunningRequest } from './running-request.interface.js';
import type { SharedConnection } from '../sql/shared-connection.js';

/** What a call or a drop-in pool asks of a pool. */
export interface LoanRequest extends InternalBorrowOptions {
  readonly pool: AnyPool;
  readonly key: string | undefined;
  readonly holder: string;
  readonly maxWaitMillis: number | undefined;
  /** The last step before a new holding is used. If it throws, the object is destroyed. */
  prepare(this: void, holding: Holding): void;
}

type InvalidateOn = ((error: unknown) => boolean) | undefined;

/** What a holding needs to know of a call. */
interface HoldingCall {
  readonly isRunning: boolean;
  /** The request that the call is part of. */
  readonly request: RunningRequest | undefined;
  /** Stops the stream or the reply that the call has left behind. */
  interrupt(reason: unknown): void;
}

/** A lease that calls share. It counts their holds, and goes back when the last one ends. */
export class Holding {
  /** Orders the statements and transactions, if the object is an SQL connection. */
  connection: SharedConnection | undefined = undefined;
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

  constructor(
    readonly pool: AnyPool,
    readonly key: string | undefined,
    readonly lease: InternalLease<object>,
    /** What the factory's session hooks gave for the borrower. */
    readonly session?: unknown,
  ) {}

  get handle(): object {
    const { handle } = this.lease;
    handle.pendingWork = this;
    return handle.proxy;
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

  hasSession(wanted = wantedSession(this.pool)): boolean {
    return this.pool.internals.factory.session?.same(wanted, this.session) ?? true;
  }

  setBorrower(call: HoldingCall, invalidateOn: InvalidateOn): void {
    this.borrower = call;
    this.invalidateOn = invalidateOn;
    // Shutdown finds an endless reply by way of the handle.
    if (call.request) this.lease.handle.pendingWork = this;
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
    return this.mustDestroy ? this.lease.invalidate() : this.lease.release();
  }

  /** Has the object destroyed, once its last user is done with it. */
  destroyOnReturn(): void {
    this.mustDestroy = true;
    // A lease from `pool.use()` is returned by its borrower, not by the last hold.
    this.lease.destroyOnReturn();
  }

  /** Asks the `invalidateOn` of the call that failed, and that of the borrower. */
  judge(error: unknown, invalidateOn: InvalidateOn): void {
    const judges = new Set([invalidateOn, this.invalidateOn]);
    try {
      if ([...judges].some((isBroken) => isBroken?.(error))) this.destroyOnReturn();
    } catch {
      // The caller is owed the original error, and an object in doubt is not lent again.
      this.destroyOnReturn();
    }
  }

  addStreamer(call: HoldingCall): void {
    this.lease.handle.pendingWork = this;
    if (this.lease.signal.aborted) return call.interrupt(this.lease.signal.reason);
    if (this.streamers) return void this.streamers.add(call);
    const streamers = (this.streamers = new Set([call]));
    this.lease.onRevoked((reason) => streamers.forEach((each) => each.interrupt(reason)));
  }

  /** Revokes the lease if it is held for a stream or a reply, which need never end by itself. */
  revokeIfStreaming(): void {
    const response = this.borrower?.request?.response;
    if (this.borrower?.isRunning ? !response?.isUnderWay : !this.streamers?.size) return;
    this.pool.internals.revokeAtShutdown(this.lease);
    if (response?.isUnderWay) response.cut();
  }
}

/** What the factory's session hooks give for the running code. */
export function wantedSession(pool: AnyPool): unknown {
  return pool.internals.factory.session?.wanted();
}

export function holdingOf(held: readonly Holding[], pool: AnyPool, key: string | undefined) {
  if (held.length === 0) return undefined;
  return held.findLast((each) => each.pool === pool && each.key === key);
}

/** The one of the callers' leases that the running code may share, if any. */
export function joinable(held: readonly Holding[], pool: AnyPool, key: string | undefined) {
  const holding = holdingOf(held, pool, key);
  if (!holding?.isHeld || !holding.hasSession()) return undefined;
  // A fresh object in place of a revoked one would run the rest of a transaction outside it.
  holding.lease.assertOpen();
  return holding;
}

/**
 * Takes a new lease, with the session that the running code wants. It calls `served` or `refused`, at
 * once if it can, since each promise is a measurable part of a query's cost.
 */
export function borrow<Result>(
  request: LoanRequest,
  held: readonly Holding[],
  served: (holding: Holding) => Result,
  refused: (error: unknown) => Result,
): Result | Promise<Result> {
  const { pool, key } = request;
  let session: unknown;
  let lease: InternalLease<object> | Promise<InternalLease<object>>;
  try {
    const own = leasesInTheWay(request, held);
    if (own) throw exhaustedError(request, own);
    session = wantedSession(pool);
    lease = pool.internals.borrow(key, request);
  } catch (error) {
    return refused(error);
  }
  const handOver = (given: InternalLease<object>) => {
    const holding = readyForUse(new Holding(pool, key, given, session), request);
    return holding instanceof Holding ? served(holding) : holding.then(served, refused);
  };
  return lease instanceof Promise ? lease.then(handOver, refused) : handOver(lease);
}

function readyForUse(holding: Holding, request: LoanRequest): Holding | Promise<Holding> {
  const { pool, lease, session } = holding;
  const applySession = () => pool.internals.factory.session?.apply(lease.object, session);
  const finish = () => (request.prepare(holding), holding);
  const discard = (error: unknown) => (void lease.invalidate(), Promise.reject(error));
  try {
    const hooked = runLoanHooks(pool, lease.object);
    const ready = hooked ? hooked.then(applySession) : applySession();
    return ready ? ready.then(finish).catch(discard) : finish();
  } catch (error) {
    return discard(error);
  }
}

/** The callers' own leases, if a borrow could be served only by one of them coming back. */
export function leasesInTheWay({ pool, key, group }: LoanRequest, held: readonly Holding[]) {
  if (held.length === 0) return undefined;
  const own = held.filter((holding) => holding.pool === pool && holding.lease.isOpen);
  const caps = pool.internals.capsOf(key);
  const ofKey = own.filter((holding) => holding.key === key);
  const ofGroup = own.filter(({ lease }) => group !== undefined && lease.group === group);
  const hasRoom = own.length < caps.total && ofKey.length < caps.key && ofGroup.length < caps.group;
  return hasRoom ? undefined : own;
}

function exhaustedError({ pool, key }: LoanRequest, own: Holding[]): PoolError {
  const holders = own.map(({ lease }) => lease.describe(performance.now()));
  return new PoolError(
    'POOL_EXHAUSTED',
    pool.name,
    `${describePool(pool.name, key)} is exhausted: this call needs a lease of its own, but its ` +
      `callers hold every slot.${listHolders(holders)}`,
  );
}

/** Ended holdings of the same pools are dropped, so that a chain of calls cannot grow without end. */
export function nest(outer: readonly Holding[], own: readonly Holding[]): readonly Holding[] {
  if (outer.length === 0) return own;
  const isReplaced = (old: Holding) =>
    own.some((holding) => holding === old || (holding.pool === old.pool && !old.isHeld));
  return [...outer.filter((old) => !isReplaced(old)), ...own];
}

export function revokeStreamingLeases(pool: AnyPool): void {
  for (const { handle } of pool.internals.leases()) {
    if (handle.pendingWork instanceof Holding) handle.pendingWork.revokeIfStreaming();
  }
}
