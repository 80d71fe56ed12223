import type { buildConnector, Client } from 'undici';
import type { CreateContext } from '../../core/interfaces/pooled-object-factory.interface.js';
import type { HttpFactoryOptions } from './http-factory-options.interface.js';
import { SocketSource } from './socket-source.js';
import { watchBodies } from './unread-bodies.js';

/** One undici Client and its one socket. */
export class HttpConnection {
  readonly client: Client;

  private readonly sockets: SocketSource;
  private readonly hasUnreadBody: () => boolean;
  private lent = false;

  constructor(
    ClientClass: typeof Client,
    connector: buildConnector.connector,
    private readonly origin: URL,
    private readonly options: HttpFactoryOptions,
    private readonly invalidate: CreateContext['invalidate'],
  ) {
    this.sockets = new SocketSource(connector, (error) => this.onSocketClose(error));
    this.client = new ClientClass(origin, { ...options, connect: this.sockets.connect });
    this.hasUnreadBody = watchBodies(this.client);
  }

  get isOpen(): boolean {
    const { client, sockets } = this;
    if (client.closed || client.destroyed) return false;
    // After an upgrade the socket is still open, but no longer the Client's.
    return sockets.isOpen && (sockets.isUnused || client.stats.connected);
  }

  open(): Promise<void> {
    const { host, hostname, protocol, port } = this.origin;
    const { localAddress, socketPath } = this.options;
    const address = hostname.replace(/^\[|\]$/g, '');
    return this.sockets.open({ host, hostname: address, protocol, port, localAddress, socketPath });
  }

  activate(): void {
    this.lent = true;
  }

  passivate(): void {
    this.lent = false;
    if (!this.isOpen || this.client.stats.size > 0 || this.hasUnreadBody()) this.invalidate();
  }

  async destroy(): Promise<void> {
    const destroyed = this.client.destroy();
    this.sockets.close();
    await destroyed;
  }

  /**
   * An orderly close is routine in HTTP, so it does not end a lease: the holder may still be reading
   * the body, and its next request gets a new socket. A break during a request does end it.
   */
  private onSocketClose(error: NodeJS.ErrnoException | null): void {
    const fromNetwork = error?.code === 'UND_ERR_SOCKET' || error?.syscall !== undefined;
    const broken = fromNetwork && this.client.stats.running > 0;
    if (this.lent && !broken) return;
    // After undici's own listener, which gives the request its real error.
    queueMicrotask(() => this.invalidate(broken ? error : undefined));
  }
}
