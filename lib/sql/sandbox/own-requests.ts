import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { ClientRequest } from 'node:http';
import type { Socket } from 'node:net';

interface Message {
  readonly request: ClientRequest;
  readonly socket: Socket;
}

/**
 * Follows the HTTP requests that this process sends to itself, as supertest and `fetch` do. The async
 * context ends at the socket, so the server alone cannot tell when the work behind one began.
 */
export class OwnRequests {
  private readonly bySocket = new Map<Socket, number | undefined>();
  private readonly byFetch = new WeakMap<object, number | undefined>();
  private readonly listeners: Record<string, (message: Message) => void> = {
    // An upload reaches the server before Node reports the request's start.
    'net.client.socket': ({ socket }) => this.mark(socket, this.beganAt()),
    'http.client.request.start': ({ request }) => this.mark(request.socket, this.beganAt()),
    'undici:request:create': ({ request }) => this.byFetch.set(request, this.beganAt()),
    'undici:client:sendHeaders': ({ request, socket }) =>
      this.mark(socket, this.byFetch.get(request)),
  };

  /** `beganAt` tells when the running work began, if that was in a sandbox. */
  constructor(private readonly beganAt: () => number | undefined) {
    for (const [name, listener] of Object.entries(this.listeners))
      subscribe(name, listener as (message: unknown) => void);
  }

  /** When the work began that sent the request on this socket of a server's. */
  senderOf({ localPort, remotePort }: Socket): number | undefined {
    for (const [client, beganAt] of this.bySocket) {
      if (remotePort && client.localPort === remotePort && client.remotePort === localPort)
        return beganAt;
    }
    return undefined;
  }

  stop(): void {
    for (const [name, listener] of Object.entries(this.listeners))
      unsubscribe(name, listener as (message: unknown) => void);
  }

  private mark(socket: Socket | null, beganAt: number | undefined): void {
    if (!socket || socket.destroyed) return;
    if (!this.bySocket.has(socket)) socket.once('close', () => this.bySocket.delete(socket));
    this.bySocket.set(socket, beganAt);
  }
}
