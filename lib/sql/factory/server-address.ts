import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';

export interface ServerAddress {
  host: string;
  port: number;
}

/**
 * Where a TCP socket led. A request to stop a query has to go there, as a second look-up of the
 * host's name can give another server. Read it while the socket is open.
 */
export function addressOf(socket: Duplex): ServerAddress | undefined {
  const { remoteAddress: host, remotePort: port } = socket as Socket;
  return host && port ? { host, port } : undefined;
}
