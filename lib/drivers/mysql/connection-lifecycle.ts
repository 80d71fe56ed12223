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
import { endLoan } from '../../sql/sql-handle.js';
import { ConnectionHealth } from './connection-health.js';
import { coreOf, failCommands, isOpen, resetOnServer } from './core-connection.js';
import {
  identifySession,
  killSession,
  killStatement,
  type SessionIdentity,
} from './kill-session.js';
import type { MysqlConfig, MysqlFactoryOptions } from './mysql-factory-options.interface.js';
import { selectRow } from './select-row.js';
import { SessionStatus } from './session-status.js';
import { withNewConnection } from './with-new-connection.js';

/** What is fixed when a connection opens. What changes afterwards is in its `SessionStatus`. */
interface OpenConnection {
  health: ConnectionHealth;
  identity: SessionIdentity | undefined;
  /** Settings that lead to the same server, wherever the host's name points by then. */
  sameServer: MysqlConfig;
  /** With `resetSession`, the statement that brings back the connection's character set. */
  setNames: string | undefined;
}

const opened = new WeakMap<Connection, OpenConnection>();

export function openConnection(
  config: MysqlConfig,
  context: CreateContext,
  failover: FailoverWatch,
  { resetSession }: MysqlFactoryOptions,
): Promise<Connection> {
  return withNewConnection(config, context.signal, async (connection) => {
    const core = coreOf(connection);
    const address = config.stream ? undefined : addressOf(core.stream);
    const status = SessionStatus.of(connection);
    const health = new ConnectionHealth(connection, context, failover);

    const identity = await identifySession(connection);
    await status.restoreAutocommit(connection);
    const setNames = resetSession ? await readNames(connection) : undefined;
    await health.checkNew();

    const sameServer = address ? { ...config, stream: () => connect(address) } : config;
    opened.set(connection, { health, identity, sameServer, setNames });
    status.listener = health;
    core.on('error', context.invalidate);
    return connection;
  });
}

async function readNames(connection: Connection): Promise<string> {
  const row = await selectRow(connection, 'SELECT @@character_set_client, @@collation_connection');
  const [characterSet, collation] = row.map((name) => connection.escape(name));
  return `SET NAMES ${characterSet}, collation_connection = ${collation}`;
}

/** Readies a connection for its next borrower. A clean one costs no promise and no round trip. */
export function resetConnection(
  connection: Connection,
  { resetSession, resetQuery }: MysqlFactoryOptions,
): Promise<void> | undefined {
  if (!isOpen(coreOf(connection))) throw new Error('This connection has been closed.');

  endLoan(connection);
  const isDone =
    SessionStatus.of(connection).isClean &&
    !opened.get(connection)!.health.needsCheck &&
    !resetSession &&
    !resetQuery;
  return isDone ? undefined : cleanUp(connection, resetQuery);
}

async function cleanUp(connection: Connection, resetQuery: string | undefined): Promise<void> {
  const status = SessionStatus.of(connection);
  const { health, setNames } = opened.get(connection)!;
  // First, because turning autocommit back on commits whatever is open.
  if (!status.isClean) await status.rollBack(connection);
  if (setNames) {
    await resetOnServer(connection);
    // MySQL goes back to the server's character set, while the driver writes on in its own.
    await connection.query(setNames);
  }
  if (resetQuery) await connection.query(resetQuery);
  await status.restoreAutocommit(connection);
  if (health.needsCheck) await health.check();
}

/** Settles once the server has let go of the session, or the socket has been cut. */
export function closeConnection(connection: Connection, reason: DestroyReason): Promise<void> {
  const core = coreOf(connection);
  const status = SessionStatus.of(connection);
  const { identity, sameServer } = opened.get(connection)!;

  return closeInTime(core.stream, async (signal) => {
    if (!status.mayBeRunning) {
      if (isOpen(core)) await connection.end();
      return closed(core.stream);
    }
    // The socket goes first, so that the connection which kills takes this one's place.
    failCommands(core, status.causeOfDeath ?? interruptedError(reason));
    if (identity) await killSession(identity, sameServer, signal);
  });
}

export async function cancelStatement(connection: Connection, signal: AbortSignal): Promise<void> {
  const { identity, sameServer } = opened.get(connection)!;
  if (!identity) throw new Error('The server does not say which session this connection has.');
  await killStatement(identity, sameServer, signal);
}
