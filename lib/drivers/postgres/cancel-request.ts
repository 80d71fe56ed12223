import type { Socket } from 'node:net';
import type { Client, ClientConfig } from 'pg';
import { abortable } from '../../core/utils/abortable.js';
import { noop } from '../../core/utils/promises.js';
import { withCancelSocket } from '../../sql/cancel/cancel-sockets.js';
import type { CancelAttempt } from '../../sql/cancel/stop-statement.js';
import type { ServerAddress } from '../../sql/factory/server-address.js';
import { untraced } from '../../sql/factory/untraced.js';
import { internals } from './client-internals.js';
import { pgDriver } from './pg-driver.js';

/** A client, and the way to its server. */
export interface CancelTarget {
  readonly client: Client;
  readonly config: ClientConfig;
  readonly address: ServerAddress | undefined;
}

/**
 * Sends a CancelRequest, and resolves once the server has signalled the session. Its only answer is to
 * hang up then, as is PgBouncer's once it has passed the request on.
 */
export function cancelRequest(target: CancelTarget, attempt: CancelAttempt): Promise<void> {
  const { host, port } = target.address ?? target.client;
  return withCancelSocket(`${host}:${port}`, attempt.signal, async () => {
    if (attempt.isRunning()) await send(target, attempt);
  });
}

/** A second client has the same route and TLS settings. It needs no login and no free session. */
async function send(
  { client, config, address }: CancelTarget,
  { signal, isRunning }: CancelAttempt,
): Promise<void> {
  const messenger = new (pgDriver.load().Client)(config).on('error', noop);
  const { connection } = internals(messenger);
  const { processID, secretKey } = internals(client);
  if (address) {
    // Below pg, so that TLS still checks the certificate against the host's name.
    const socket = connection.stream as Socket;
    const connect = socket.connect.bind(socket);
    socket.connect = () => connect(address);
  }

  const taken = new Promise<void>((resolve, reject) => {
    const fail = (cause: unknown) =>
      reject(new Error('Could not reach PostgreSQL to cancel a running query.', { cause }));
    connection.startup = () => {
      if (!isRunning()) return resolve();
      // A reset is no answer: whatever sent it may have passed the request on, or may yet.
      connection.stream.once('end', resolve);
      connection.cancel(processID, secretKey);
    };
    untraced(() => messenger.connect()).catch(fail);
  });
  try {
    await abortable(signal, taken, noop);
  } finally {
    connection.stream.destroy();
  }
}
