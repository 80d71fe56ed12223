import { connect } from 'node:net';
import type { Connection } from 'mysql2/promise';
import type {
  CreateContext,
  DestroyReason,
} from '../../core/interfaces/pooled-object-factory.interface.js';
import { closed, closeInTime } from '../../sql/factory/close-in-time.js';
import type { FailoverWatch } from '../../sql/factory/failover-watch.js';
import { interruptedError } from '../../sql/factory/interrupted-error.js';
import { addressOf } from '../../sql/factory/server-address.js';
import { untraced } from '../../sql/factory/untraced.js';
import { ConnectionHealth } from './connection-health.js';
import { failCommands, isOpen, resetOnServer } from './core-connection.js';
import { identifySession, killSession } from './kill-session.js';
import { MysqlConnection } from './mysql-connection.js';
import type { MysqlConfig, MysqlFactoryOptions } from './mysql-factory-options.interface.js';
import { selectRow } from './select-row.js';
import { withNewConnection } from './with-new-connection.js';

export function openConnection(
  config: MysqlConfig,
  context: CreateContext,
  failover: FailoverWatch,
  { resetSession }: MysqlFactoryOptions,
): Promise<Connection> {
  return withNewConnection(config, context.signal, async (connection) => {
    const known = MysqlConnection.of(connection);
    const { core, status } = known;
    const address = config.stream ? undefined : addressOf(core.stream);
    const health = new ConnectionHealth(connection, status, context, failover);

    const identity = await identifySession(connection);
    await status.restoreAutocommit(connection);
    await status.readCompletionType(connection);
    const restoreSession = resetSession ? await readSession(connection) : undefined;
    await health.checkNew();

    const sameServer = address ? { ...config, stream: () => connect(address) } : config;
    known.onOpened({ health, identity, address, sameServer, restoreSession });
    core.on('error', context.invalidate);
    return connection;
  });
}

/** A reset goes back to the server's character set and modes, while the driver writes on in its own. */
async function readSession(connection: Connection): Promise<string> {
  const sql = 'SELECT @@character_set_client, @@collation_connection, @@sql_mode';
  const row = await selectRow(connection, sql);
  const [characterSet, collation, modes] = row.map((value) => connection.escape(value));
  return `SET NAMES ${characterSet}, collation_connection = ${collation}, sql_mode = ${modes}`;
}

/** Readies a connection for its next borrower. A clean one costs no promise and no round trip. */
export function resetConnection(
  connection: Connection,
  { resetSession, resetQuery }: MysqlFactoryOptions,
): Promise<void> | undefined {
  const known = MysqlConnection.of(connection);
  if (!isOpen(known.core)) throw new Error('This connection has been closed.');

  known.endLease();
  const isDone =
    known.status.isClean && !known.origin.health.needsCheck && !resetSession && !resetQuery;
  return isDone ? undefined : untraced(() => cleanUp(known, resetQuery));
}

async function cleanUp(known: MysqlConnection, resetQuery: string | undefined): Promise<void> {
  const { object: connection, status } = known;
  const { health, restoreSession } = known.origin;
  // First, because turning autocommit back on commits whatever is open.
  if (!status.isClean) await status.rollBack(connection);
  if (restoreSession) {
    await resetOnServer(connection);
    await connection.query(restoreSession);
  }
  if (resetQuery) await connection.query(resetQuery);
  if (restoreSession || resetQuery) await known.setUp.repeat();
  await status.restoreAutocommit(connection);
  if (health.needsCheck) await health.check();
}

/** Settles once the server has let go of the session, or the socket has been cut. */
export function closeConnection(connection: Connection, reason: DestroyReason): Promise<void> {
  const { core, status, origin } = MysqlConnection.of(connection);
  const { identity, sameServer } = origin;

  return closeInTime(core.stream, async (signal) => {
    if (!status.mayBeRunning) {
      // After end(), mysql2 would not tell the holder's `error` listeners that the server hung up.
      if (status.causeOfDeath) core.stream.destroy();
      else if (isOpen(core)) await connection.end();
      return closed(core.stream);
    }
    // The socket goes first, so that the connection which kills takes this one's place.
    failCommands(core, status.causeOfDeath ?? interruptedError(reason));
    if (identity) await killSession(identity, sameServer, signal);
  });
}
