import { DONE } from '../../core/utils/promises.js';
import type { RequestScope } from '../request/request-scope.js';
import type { HoldingCall } from './holding.js';
import type { Claim } from './nesting.js';

/** One call's holds on its leases, and whether anyone still wants what it is doing. */
export class PooledCall implements HoldingCall {
  claims: readonly Claim[] = [];
  readonly root: PooledCall;
  private state: 'running' | 'streaming' | 'ended' = 'running';
  /** Set once nobody wants the result. */
  private cancellation: { reason: unknown } | undefined = undefined;
  /** Stops what the call is waiting for: a borrow, or the end of its stream. */
  private stop: ((error?: unknown) => void) | undefined = undefined;
  /** The callees whose results may never be read, each with the way to close it if so. */
  private callees: Map<PooledCall, () => void> | undefined = undefined;
  private endListeners: (() => void)[] | undefined = undefined;

  constructor(
    readonly request: RequestScope | undefined,
    /** Whether the result is the answer to the request. */
    readonly isHandler: boolean,
    outerRoot: PooledCall | undefined,
  ) {
    this.root = outerRoot && outerRoot.state !== 'ended' ? outerRoot : this;
  }

  get isRunning(): boolean {
    return this.state === 'running';
  }

  assertWanted(): void {
    if (this.cancellation) throw this.cancellation.reason;
    if (this.isHandler) this.request!.assertAwaited();
  }

  /** Says that nobody wants the result. A method that has started is left to finish. */
  cancel(reason: unknown): void {
    this.cancellation ??= { reason };
    this.stop?.(this.isRunning ? reason : undefined);
  }

  /** Has `stop` called if the call is cancelled. Only a handler is cancelled with its request. */
  onCancel(stop: (error?: unknown) => void): void {
    this.stop = stop;
    if (this.cancellation) this.cancel(this.cancellation.reason);
    else if (this.isHandler) this.request!.whenOver((reason) => this.cancel(reason));
  }

  /** Keeps the holds after the method has returned. `stop` must lead to `end()`. */
  linger(stop: (error?: unknown) => void): void {
    this.state = 'streaming';
    this.onCancel(stop);
    for (const { holding } of this.claims)
      if (this.state === 'streaming') holding!.addStreamer(this);
  }

  /** Has `close` called once the outermost call has failed, or it and its request are both over. */
  whenNeglected(close: () => void): void {
    if (this.root !== this && this.state !== 'ended')
      (this.root.callees ??= new Map()).set(this, close);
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

  /** Asks `invalidateOn` about an error that the work threw. */
  judge(error: unknown): void {
    if (this.state === 'ended') return;
    for (const { holding, use } of this.claims) holding!.judge(error, use);
  }

  ended(): Promise<void> {
    return new Promise((resolve) => (this.endListeners ??= []).push(resolve));
  }

  /** Resolves when the leases that this call was the last to hold are back in their pools. */
  end(): Promise<unknown> {
    if (this.state === 'ended') return DONE;
    this.state = 'ended';
    this.stop = undefined;
    this.endListeners?.forEach((listener) => listener());
    this.root.callees?.delete(this);
    if (this.callees?.size) this.request?.whenOver(() => this.closeUnreadResults());
    let returned: Promise<unknown> = DONE;
    for (const { holding } of this.claims) {
      const next = holding?.letGo(this) ?? DONE;
      if (next !== DONE) returned = Promise.all([returned, next]);
    }
    return returned;
  }

  /** Ends the call, and then rejects. */
  endWith(error: unknown): Promise<never> {
    return this.end().then(() => Promise.reject(error));
  }

  /** Ends a call whose work threw. */
  fail(error: unknown): Promise<never> {
    this.judge(error);
    this.closeUnreadResults();
    return this.endWith(error);
  }

  /** Ends a call whose stream was dropped half read, which leaves its objects in an unknown state. */
  discard(): void {
    if (this.state !== 'ended') for (const { holding } of this.claims) holding!.spoil();
    void this.end();
  }

  private closeUnreadResults(): void {
    this.callees?.forEach((close) => close());
  }
}
