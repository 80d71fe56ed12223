import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Http2Session } from 'node:http2';
import type { Socket } from 'node:net';
import { startTimer } from '../core/utils/detached.js';

const RECHECK_MILLIS = 100;

/**
 * A closing server hangs up on the connections that are idle at that moment, and then waits for the
 * rest for as long as their clients keep them. This has each one close once it is no longer needed.
 */
export class KeepAliveConnections {
  private readonly sockets = new Set<Socket>();
  private readonly sessions = new Set<Http2Session>();
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly server: Server) {
    const trackSocket = (socket: Socket) => track(this.sockets, socket);
    server.on('connection', trackSocket).on('secureConnection', trackSocket);
    server.on('session', (session: Http2Session) => track(this.sessions, session));
  }

  /** Not `closeIdleConnections()`, which cuts a reply that has ended but is still being sent. */
  drain(): void {
    if (this.timer) return;
    // Node reads it as each reply finishes, and adds a second.
    this.server.keepAliveTimeout = 1;
    this.server.prependListener('request', askToClose);
    this.closeUnused();
  }

  stop(): void {
    clearTimeout(this.timer);
  }

  /** Browsers and proxies connect in advance, and Node takes such a connection for a busy one. */
  private closeUnused(): void {
    if (!this.server.listening) {
      for (const socket of this.sockets) if (socket.bytesRead === 0) socket.destroy();
      // An HTTP/2 session finishes its streams first.
      for (const session of this.sessions) session.close();
    }
    this.timer = startTimer(() => this.closeUnused(), RECHECK_MILLIS);
  }
}

function track<Item extends Socket | Http2Session>(open: Set<Item>, item: Item): void {
  open.add(item);
  item.once('close', () => open.delete(item));
}

function askToClose(request: IncomingMessage, response: ServerResponse): void {
  if (request.httpVersionMajor === 1) response.setHeader('Connection', 'close');
}
