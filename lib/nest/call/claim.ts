import { borrow, type LeaseRequest } from '../../context/borrow.js';
import { joinable, leaseOf, type SharedLease } from '../../context/shared-lease.js';
import type { AnyPool } from '../../core/base-generic-object-pool.js';
import { DONE } from '../../core/utils/promises.js';
import type { SqlContext } from '../../sql/transaction-context.js';
import type { PoolUse } from './pool-use.js';

/** What a claim needs of its call. */
export interface ClaimingCall {
  readonly holder: string;
  readonly isRunning: boolean;
  readonly request: SqlContext['request'];
  readonly cancellation: SqlContext['cancellation'];
  interrupt(reason: unknown): void;
  /** Has `stop` called if the call is cancelled. */
  onCancel(stop: (error?: unknown) => void): void;
}

/** What one call asks of one pool, and the lease that it has got. */
export class Claim implements LeaseRequest {
  readonly holder: string;
  readonly maxWaitMillis: number | undefined;
  /** The claim has one hold on it. */
  private held: SharedLease | undefined = undefined;
  private unreserve: (() => void) | undefined = undefined;

  constructor(
    protected readonly call: ClaimingCall,
    readonly use: PoolUse,
    readonly pool: AnyPool,
    readonly key: string | undefined,
    readonly priority: number | undefined,
    readonly group: string | undefined,
  ) {
    this.holder = call.holder;
    this.maxWaitMillis = use.maxWaitMillis;
  }

  get shared(): SharedLease | undefined {
    return this.held;
  }

  get cancellation(): SqlContext['cancellation'] {
    return this.call.cancellation;
  }

  get handle(): object | undefined {
    return this.held?.handle;
  }

  /** What `exclusive` calls take turns on. */
  get lockSubject(): object {
    return this.held!;
  }

  onWait(withdraw: (reason: unknown) => void): void {
    this.call.onCancel(withdraw);
  }

  /** Keeps what the caller has while the call waits for another pool, as the caller may not stay. */
  reserve(outer: SqlContext): void {
    if (!this.use.isolated) this.unreserve = this.keep(outer);
  }

  /** Gets a lease, and returns what `next` or `refused` does. */
  acquire(outer: SqlContext, next: () => unknown, refused: (error: unknown) => unknown): unknown {
    const outcome = this.request(outer, next, refused);
    this.endReservation();
    return outcome;
  }

  /** The transactions of the context that the call's method runs in. */
  transactionsIn(outer: SqlContext['transactions']): SqlContext['transactions'] {
    return outer;
  }

  /** Runs the call's method, in whatever the claim puts around it. */
  run(work: () => unknown): unknown {
    return work();
  }

  /** Calls `listener` if the transaction that the call has joined is rolled back under it. */
  whenRolledBack(_listener: (refusal: unknown) => void): void {}

  /** Hears of an error that the call's work threw. */
  onError(error: unknown): void {
    this.held?.invalidateIfBroken(error, this.use.invalidateOn);
  }

  end(): Promise<void> {
    this.endReservation();
    return this.held?.letGo(this.call) ?? DONE;
  }

  /** Returns the way to let go again. */
  protected keep(outer: SqlContext): (() => void) | undefined {
    const shared = leaseOf(outer.leases, this);
    if (!shared?.isHeld) return undefined;
    shared.hold();
    return () => void shared.letGo();
  }

  protected request(
    outer: SqlContext,
    next: () => unknown,
    refused: (error: unknown) => unknown,
  ): unknown {
    let shared: SharedLease | undefined;
    try {
      shared = this.use.isolated ? undefined : joinable(outer.leases, this);
    } catch (error) {
      return refused(error);
    }
    if (!shared)
      return borrow(this, outer.leases, (own) => (this.take(own, true), next()), refused);
    shared.hold();
    this.take(shared, false);
    return next();
  }

  /** Takes over one hold on `shared`. */
  protected take(shared: SharedLease, isBorrowed: boolean): void {
    this.held = shared;
    if (isBorrowed) shared.setBorrower(this.call, this.use.invalidateOn);
    this.endReservation();
  }

  private endReservation(): void {
    const { unreserve } = this;
    this.unreserve = undefined;
    unreserve?.();
  }
}
