import type { InternalLease } from '../../core/interfaces/pool-internals.interface.js';
import { DONE } from '../../core/utils/promises.js';
import type { AnyPool } from '../pool-locator.js';
import type { RequestScope } from '../request/request-scope.js';
import type { PoolUse } from './pool-use.js';

/** What a holding needs to know of a call. */
export interface HoldingCall {
  readonly isRunning: boolean;
  /** The request that the call is part of. */
  readonly request: RequestScope | undefined;
  /** Stops the stream or the reply that the call has left behind. */
  interrupt(reason: unknown): void;
}

/** A lease that calls share. It counts their holds, and goes back when the last one ends. */
export class Holding {
  readonly pool: AnyPool;
  readonly key: string | undefined;
  readonly handle: object;
  private readonly borrowerUse: PoolUse;
  /** The first is the borrower's. Once it reaches zero, it never rises again. */
  private holds = 1;
  /** The calls whose methods have returned, but whose streams or replies are still open. */
  private streamers: Set<HoldingCall> | undefined = undefined;
  private isSpoiled = false;
  private controller: AbortController | undefined = undefined;

  constructor(
    { pool, key, use }: { pool: AnyPool; key: string | undefined; use: PoolUse },
    readonly lease: InternalLease<object>,
    private readonly borrower: HoldingCall,
  ) {
    this.pool = pool;
    this.key = key;
    this.borrowerUse = use;
    lease.handle.pendingWork = this;
    this.handle = lease.handle.proxy;
  }

  /** Stays true after a revocation, for as long as the work goes on. */
  get isHeld(): boolean {
    return this.holds > 0;
  }

  /** Not `AbortSignal.any()`, which keeps a signal that has a listener alive until it aborts. */
  get signal(): AbortSignal {
    if (!this.controller) {
      const controller = (this.controller = new AbortController());
      this.whenRevoked((reason) => controller.abort(reason));
      this.borrower.request?.whenCutShort((reason) => controller.abort(reason));
    }
    return this.controller.signal;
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
    return this.isSpoiled ? this.lease.invalidate() : this.lease.release();
  }

  /** Has the object destroyed, once its last user is done with it. */
  spoil(): void {
    this.isSpoiled = true;
  }

  /** Asks the `invalidateOn` of the call that failed, and that of the borrower. */
  judge(error: unknown, use: PoolUse): void {
    const judges = new Set([use.invalidateOn, this.borrowerUse.invalidateOn]);
    try {
      if ([...judges].some((isBroken) => isBroken?.(error))) this.spoil();
    } catch {
      // The caller is owed the original error, and an object in doubt is not lent again.
      this.spoil();
    }
  }

  addStreamer(call: HoldingCall): void {
    if (this.lease.signal.aborted) return call.interrupt(this.lease.signal.reason);
    if (this.streamers) return void this.streamers.add(call);
    const streamers = (this.streamers = new Set([call]));
    this.whenRevoked((reason) => streamers.forEach((each) => each.interrupt(reason)));
  }

  /** Revokes the lease if it is held for a stream or a reply, which need never end by itself. */
  revokeIfStreaming(): void {
    const { isRunning, request } = this.borrower;
    if (isRunning ? !request?.response?.isUnderWay : !this.streamers?.size) return;
    this.pool.internals.revokeAtShutdown(this.lease);
    if (request?.response?.isUnderWay) request.response.cut();
  }

  private whenRevoked(listener: (reason: unknown) => void): void {
    const { signal } = this.lease;
    if (signal.aborted) listener(signal.reason);
    else signal.addEventListener('abort', () => listener(signal.reason));
  }
}

export function revokeStreamingLeases(pool: AnyPool): void {
  for (const { handle } of pool.internals.leases()) {
    if (handle.pendingWork instanceof Holding) handle.pendingWork.revokeIfStreaming();
  }
}
