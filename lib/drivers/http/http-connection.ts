import type { buildConnector, Client, Dispatcher } from 'undici';
import { PoolError } from '../../core/errors/pool.error.js';
import type { CreateContext } from '../../core/interfaces/pooled-object-factory.interface.js';
import type { HttpSettings } from './read-http-options.js';
import { RequestQueue } from './request-queue.js';
import { SocketSource } from './socket-source.js';
import { watchBodies } from './unread-bodies.js';

type Interceptor = Dispatcher.DispatcherComposeInterceptor;

/** One undici Client and its one socket. It reads none of undici's private fields. */
export class HttpConnection {
  readonly client: Client;

  private readonly sockets: SocketSource;
  private readonly requests: RequestQueue;
  private readonly hasUnreadBody: () => boolean;
  /** Set while lent, and different for each loan. */
  private loan: symbol | undefined = undefined;

  constructor(
    ClientClass: typeof Client,
    connector: buildConnector.connector,
    private readonly origin: URL,
    private readonly settings: HttpSettings,
    private readonly invalidate: CreateContext['invalidate'],
  ) {
    const { queueTimeout, tls: _tls, ...options } = settings;
    this.sockets = new SocketSource(connector, (error) => this.onSocketClose(error));
    this.requests = new RequestQueue(queueTimeout, options.bodyTimeout);
    const { connect } = this.sockets;
    this.client = new ClientClass(origin, { ...options, allowH2: false, connect });
    this.hasUnreadBody = watchBodies(this.client);
    this.trackRequests();
    // The first releases of undici 6 lack it.
    if ('compose' in this.client) this.tieCompositionsToLoan();
  }

  get isOpen(): boolean {
    const { client } = this;
    return this.sockets.isOpen && !client.closed && !client.destroyed && !this.requests.hasUpgraded;
  }

  open(): Promise<void> {
    const { host, hostname, protocol, port } = this.origin;
    const { localAddress, socketPath } = this.settings;
    const address = hostname.replace(/^\[|\]$/g, '');
    return this.sockets.open({ host, hostname: address, protocol, port, localAddress, socketPath });
  }

  activate(): void {
    this.loan = Symbol();
  }

  passivate(): void {
    this.loan = undefined;
    if (!this.isOpen || this.requests.size > 0 || this.hasUnreadBody()) this.invalidate();
  }

  async destroy(): Promise<void> {
    const destroyed = this.client.destroy();
    this.sockets.close();
    await destroyed;
  }

  /** Every way to send a request ends in `dispatch()`. */
  private trackRequests(): void {
    const dispatch = this.client.dispatch.bind(this.client);
    this.client.dispatch = (options, handler) =>
      this.requests.add(handler, (tracked) => dispatch(options, tracked));
  }

  /** What `compose()` returns is no handle, and would go on working during the next borrower's loan. */
  private tieCompositionsToLoan(): void {
    const compose = Reflect.get(this.client, 'compose') as (all: Interceptor[]) => Dispatcher;
    const guardFor =
      (loan: symbol | undefined): Interceptor =>
      (dispatch) =>
      (options, handler) => {
        if (!loan || loan === this.loan) return dispatch(options, handler);
        const message = 'This dispatcher was composed from a client whose lease has ended.';
        throw new PoolError('LEASE_ENDED', undefined, `${message} Call compose() in each lease.`);
      };
    const guard = () => guardFor(this.loan);
    this.client.compose = function (this: Dispatcher, ...interceptors: unknown[]) {
      return compose.call(this, [guard(), ...(interceptors.flat() as Interceptor[])]);
    } as Client['compose'];
  }

  /**
   * An orderly close is routine in HTTP, so it does not end a lease: the holder may still be reading
   * the body, and its next request gets a new socket. A break during a request does end it.
   */
  private onSocketClose(error: NodeJS.ErrnoException | null): void {
    const fromNetwork = error?.code === 'UND_ERR_SOCKET' || error?.syscall !== undefined;
    const broken = fromNetwork && this.requests.isSending;
    if (this.loan && !broken) return;
    // After undici's own listener, which gives the request its real error.
    queueMicrotask(() => this.invalidate(broken ? error : undefined));
  }
}
