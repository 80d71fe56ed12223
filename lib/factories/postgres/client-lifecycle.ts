import type { Client, ClientConfig } from 'pg';
import type {
  CreateContext,
  DestroyReason,
} from '../../core/interfaces/pooled-object-factory.interface.js';
import { abortable } from '../common/abortable.js';
import { closed, closeInTime } from '../sql/close-in-time.js';
import { scrubCredentials } from '../sql/driver-config.js';
import { interruptedError } from '../sql/interrupted-error.js';
import { internals, transactionStatus } from './client-internals.js';
import { pgDriver } from './pg-driver.js';

const CANCEL_AGAIN_MILLIS = 250;

/** Makes an unconnected client with the same settings as the one it is filed under. */
const twins = new WeakMap<Client, () => Client>();

export async function openClient(
  config: ClientConfig,
  { signal, invalidate }: CreateContext,
): Promise<Client> {
  const pg = pgDriver.load();
  signal.throwIfAborted();

  let client: Client | undefined;
  try {
    client = new pg.Client(config);
    transactionStatus(client);
    // pg can emit several errors for one death, so the listener stays for good.
    client.on('error', invalidate).on('end', invalidate);
    await abortable(signal, client.connect(), () => {});
    twins.set(client, () => new pg.Client(config));
    return client;
  } catch (error) {
    client?.connection.stream.destroy();
    throw scrubCredentials(error, config.connectionString, [config.password, client?.password]);
  }
}

/** Settles once the server has let go of the session, or the socket has been cut. */
export function closeClient(client: Client, reason: DestroyReason): Promise<void> {
  return closeInTime(client.connection.stream, (signal) =>
    internals(client).readyForQuery ? client.end() : interrupt(client, reason, signal),
  );
}

/** A server that is busy with a query does not notice a closed socket, and keeps its locks. */
async function interrupt(
  client: Client,
  reason: DestroyReason,
  signal: AbortSignal,
): Promise<void> {
  const { connection } = client;
  const socket = connection.stream;
  // Rejects the running query and those queued behind it, which must never be sent.
  connection.emit('error', interruptedError(reason));

  // PgBouncer forwards a cancel only while the client it belongs to is still connected.
  await cancel(client, signal);
  socket.end();

  // A cancel is lost if it overtakes its query, and in pipeline mode it stops only one of several.
  while (!(await closesSoon(client))) await cancel(client, signal);
}

async function closesSoon({ connection }: Client): Promise<boolean> {
  let timer: NodeJS.Timeout | undefined;
  await new Promise((resolve) => {
    timer = setTimeout(resolve, CANCEL_AGAIN_MILLIS);
    void closed(connection.stream).then(resolve);
  });
  clearTimeout(timer);
  return connection.stream.destroyed;
}

/**
 * A cancel request takes the place of the startup message on a socket of its own, so it needs no
 * login and no free session. Sending it through a client gives it the same route and TLS settings.
 */
async function cancel(client: Client, signal: AbortSignal): Promise<void> {
  const { processID, secretKey } = internals(client);
  const messenger = twins.get(client)!().on('error', () => {});
  const { connection } = internals(messenger);
  let sent = false;
  connection.startup = () => {
    connection.cancel(processID, secretKey);
    sent = true;
  };

  try {
    await abortable(signal, messenger.connect(), () => {});
  } catch (cause) {
    // The server's only answer is to hang up, which the client takes for a failure.
    if (!sent) throw new Error('Could not reach PostgreSQL to cancel a running query.', { cause });
  } finally {
    connection.stream.destroy();
  }
}
