import type { BaseGenericObjectPool } from '../core/index.js';
import type { InternalLease } from '../core/interfaces/pool-internals.interface.js';
import { DONE } from '../core/utils/promises.js';
import type { SharedConnection } from './shared-connection.js';

export type AnyPool = BaseGenericObjectPool<object, unknown>;

type InvalidateOn = ((error: unknown) => boolean) | undefined;

/** What a holding needs to know of a call. */
export interface HoldingCall {
  readonly isRunning: boolean;
  /** The request that the call is part of. */
  readonly request:
    | {
        readonly response: { readonly isUnderWay: boolean; cut(): void } | undefined;
        whenCutShort(listener: (reason: unknown) => void): void;
      }
    | undefined;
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

export function revokeStreamingLeases(pool: AnyPool): void {
  for (const { handle } of pool.internals.leases()) {
    if (handle.pendingWork instanceof Holding) handle.pendingWork.revokeIfStreaming();
  }
}
