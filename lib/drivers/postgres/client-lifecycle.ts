import { AsyncResource } from 'node:async_hooks';
import type { Client, ClientConfig } from 'pg';
import type {
  CreateContext,
  DestroyReason,
} from '../../core/interfaces/pooled-object-factory.interface.js';
import { abortable } from '../../core/utils/abortable.js';
import { closed, closeInTime } from '../../sql/factory/close-in-time.js';
import { scrubCredentials } from '../../sql/factory/connection-url.js';
import type { FailoverWatch } from '../../sql/factory/failover-watch.js';
import { interruptedError } from '../../sql/factory/interrupted-error.js';
import { addressOf } from '../../sql/factory/server-address.js';
import { untraced } from '../../sql/factory/untraced.js';
import { cancelRequest } from './cancel-request.js';
import { toClientConfig } from './client-config.js';
import { ClientHealth } from './client-health.js';
import { internals, stopReading } from './client-internals.js';
import { PgConnection } from './pg-connection.js';
import { pgDriver } from './pg-driver.js';
import type { CachePolicy } from './statement-cache/cache-policy.js';

const CANCEL_AGAIN_MILLIS = 250;

const newClient = (config: ClientConfig) => new (pgDriver.load().Client)(config);

export async function openClient(
  given: ClientConfig,
  context: CreateContext,
  failover: FailoverWatch,
  cachePolicy?: CachePolicy,
): Promise<Client> {
  const { signal, invalidate } = context;
  pgDriver.load();
  signal.throwIfAborted();

  let client: Client | undefined;
  try {
    const config = toClientConfig(given, newClient);
    client = newClient(config);
    const connection = PgConnection.of(client);
    const health = new ClientHealth(client, context, failover);
    if (cachePolicy) connection.startStatementCache(cachePolicy);
    // pg can emit several errors for one death, so the listener stays for good.
    client.on('error', invalidate).on('end', invalidate);
    await abortable(signal, connectUntraced(client), () => {});

    guardAgainstLateReplies(client);
    // A stream of the app's own may be a tunnel, whose far end is not the server.
    const address = config.stream ? undefined : addressOf(client.connection.stream);
    connection.onOpened({ config, address, health });
    await abortable(
      signal,
      untraced(() => health.checkNew()),
      () => {},
    );
    return client;
  } catch (error) {
    client?.connection.stream.destroy();
    throw scrubCredentials(error, given.connectionString, [given.password, client?.password]);
  }
}

/** The socket is opened outside `untraced()`, or nothing that its listeners do would be traced. */
function connectUntraced(client: Client): Promise<unknown> {
  const { connection } = internals(client);
  connection.connect = AsyncResource.bind(connection.connect.bind(connection));
  return untraced(() => client.connect());
}

function guardAgainstLateReplies(client: Client): void {
  const stop = (cause = new Error('Connection terminated')) => stopReading(client, cause);
  client.connection.prependListener('error', stop).prependListener('end', stop);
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

function cancel(client: Client, signal: AbortSignal): Promise<void> {
  const { config, address } = PgConnection.of(client).origin;
  return cancelRequest({ client, config, address }, { signal, isRunning: () => true });
}
