import type { IncomingMessage, ServerResponse } from 'node:http';
import { type ExecutionContext, HttpException } from '@nestjs/common';
import { ReadHistory } from '../../context/read-history.js';
import { noop } from '../../core/utils/promises.js';
import type { PoolLocator } from '../pool-locator.js';
import type { CallContext } from '../call-context.js';
import { HttpResponse, rawOf } from './http-response.js';

/** The status that nginx gave this case. Nest does not log an `HttpException`. */
const CLIENT_CLOSED_REQUEST = 499;

/** Express has `route`, and Fastify `routeOptions`. */
type RoutedRequest = IncomingMessage & { route?: { path: string }; routeOptions?: { url: string } };

type Listener = (reason: unknown) => void;

export class RequestOverException extends HttpException {
  constructor() {
    super('The request ended before its work did', CLIENT_CLOSED_REQUEST);
  }
}

/** The context that the interceptor opens. It knows whether anyone still awaits the answer. */
export class RequestContext implements CallContext {
  readonly leases: CallContext['leases'];
  readonly transactions: CallContext['transactions'];
  readonly lock: CallContext['lock'];
  readonly call: CallContext['call'];
  readonly replicaReads: CallContext['replicaReads'];
  readonly readHistory: ReadHistory;
  readonly cancellation: CallContext['cancellation'];
  readonly locator: PoolLocator | undefined;
  readonly request = this;
  /** As in `GET /orders/:id`. The pattern, since the URL may hold secrets. */
  readonly route: string | undefined = undefined;
  readonly response: HttpResponse | undefined = undefined;
  /** An interceptor stopped waiting for the handler. */
  private isGivenUp = false;
  private listeners: Set<Listener> | undefined = undefined;

  constructor(
    readonly context: ExecutionContext,
    outer: CallContext,
  ) {
    // A middleware or an outer interceptor may have put the request inside a call or a transaction.
    this.leases = outer.leases;
    this.transactions = outer.transactions;
    this.lock = outer.lock;
    this.call = outer.call;
    this.replicaReads = outer.replicaReads;
    this.readHistory = outer.readHistory ?? new ReadHistory();
    this.cancellation = outer.cancellation;
    this.locator = outer.locator;
    if (context.getType() !== 'http') return;
    const [request, response] = context.getArgs<[RoutedRequest, ServerResponse]>();
    this.route = `${request.method} ${request.route?.path ?? request.routeOptions?.url}`;
    this.response = new HttpResponse(rawOf(request), rawOf(response));
  }

  private get isOver(): boolean {
    return this.isGivenUp || !!this.response?.isClosed;
  }

  /** Of a request that is over: whether the client left, or an interceptor stopped waiting. */
  get isCutShort(): boolean {
    return this.isGivenUp || !this.response?.isComplete;
  }

  assertAwaited(): void {
    if (this.isOver) throw new RequestOverException();
  }

  giveUp(): void {
    this.isGivenUp = true;
    this.tellListeners();
  }

  /** Calls `listener` once nothing more can reach the client. Returns its undo. */
  whenOver(listener: Listener): () => void {
    if (this.isOver) return (listener(new RequestOverException()), noop);
    if (!this.listeners) this.response?.onceClosed(() => this.tellListeners());
    const listeners = (this.listeners ??= new Set()).add(listener);
    return () => listeners.delete(listener);
  }

  /** Calls `listener` if the client leaves or an interceptor stops waiting. Returns its undo. */
  whenCutShort(listener: Listener): () => void {
    return this.whenOver((reason) => {
      if (this.isCutShort) listener(reason);
    });
  }

  private tellListeners(): void {
    if (!this.listeners?.size) return;
    const listeners = [...this.listeners];
    this.listeners.clear();
    const reason = new RequestOverException();
    for (const listener of listeners) listener(reason);
  }
}
