import { Socket } from 'node:net';
import type { buildConnector } from 'undici';
import { detached } from '../../core/utils/detached.js';

/**
 * Supplies one Client with its socket. A Client connects only for its first request, so the socket
 * is opened here beforehand: that is what lets a pool warm up, probe and fail on a dead origin.
 */
export class SocketSource {
  /** The latest socket, connected or connecting. */
  private socket?: Socket;
  /** Set while the socket waits for the Client to take it. */
  private spare?: Socket;
  private closed = false;

  constructor(
    private readonly connector: buildConnector.connector,
    private readonly onClose: (error: NodeJS.ErrnoException | null) => void,
  ) {}

  get isOpen(): boolean {
    return this.socket?.destroyed === false;
  }

  async open(options: buildConnector.Options): Promise<void> {
    const socket = await new Promise<Socket>((resolve, reject) =>
      this.dial(options, (error, connected) => (error ? reject(error) : resolve(connected))),
    );
    this.spare = socket.on('readable', hangUp).unref();
  }

  /** The Client's `connect` option. */
  readonly connect: buildConnector.connector = (options, callback) => {
    const spare = this.spare?.off('readable', hangUp);
    this.spare = undefined;
    // A request with its own Host header needs a TLS handshake for that name.
    if (!spare || spare.destroyed || options.servername) {
      spare?.destroy();
      // The socket outlives the loan, and must not keep the borrower's context.
      return detached(() => this.dial(options, callback));
    }
    // The Client would stall on a synchronous answer.
    queueMicrotask(() => callback(null, spare.ref()));
  };

  close(): void {
    this.closed = true;
    // With an error, because the connector ignores a silent end and would keep its timer.
    this.socket?.destroy(new Error('The pooled HTTP connection was closed.'));
  }

  private dial(options: buildConnector.Options, callback: buildConnector.Callback): void {
    this.socket = undefined;
    // The built-in connector returns its socket, so a handshake that hangs can be cut.
    const connecting: unknown = this.connector(options, (error, socket) => {
      if (error) return callback(error, null);
      this.socket = socket.on('error', () => {});
      socket.once('close', () => {
        if (socket === this.socket) this.onClose(socket.errored);
      });
      if (this.closed) this.close();
      callback(null, socket);
    });
    if (connecting instanceof Socket) this.socket ??= connecting;
  }
}

/** A server that speaks before any request, with a 408 for example, is hanging up. */
function hangUp(this: Socket): void {
  this.destroy();
}
