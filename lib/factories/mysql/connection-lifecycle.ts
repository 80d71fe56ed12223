import type { ConnectionOptions } from 'mysql2';
import type { Connection } from 'mysql2/promise';
import type {
  CreateContext,
  DestroyReason,
} from '../../core/interfaces/pooled-object-factory.interface.js';
import { closed, closeInTime } from '../sql/close-in-time.js';
import { interruptedError } from '../sql/interrupted-error.js';
import { coreOf } from './core-connection.js';
import { identifySession, killSession, type SessionIdentity } from './kill-session.js';
import { restoreAutocommit, watchStatus } from './session-status.js';
import { withNewConnection } from './with-new-connection.js';

interface Session {
  config: ConnectionOptions;
  identity?: SessionIdentity;
  /** The socket died during a command, which the server may still be running. */
  cutShort: boolean;
  causeOfDeath?: unknown;
}

const sessions = new WeakMap<Connection, Session>();

export function openConnection(
  config: ConnectionOptions,
  { signal, invalidate }: CreateContext,
): Promise<Connection> {
  return withNewConnection(config, signal, async (connection) => {
    const core = coreOf(connection);
    watchStatus(core);
    await restoreAutocommit(connection);
    const session: Session = {
      config,
      identity: await identifySession(connection),
      cutShort: false,
    };
    sessions.set(connection, session);

    // mysql2 tells only the running command of a death, and forgets that command as it does so.
    // So the socket is watched too, ahead of the driver's own listeners.
    const onSocketDeath = (cause?: unknown) => {
      session.cutShort ||= Boolean(core._command);
      invalidate(
        (session.causeOfDeath ??= cause || new Error('The connection to MySQL was closed.')),
      );
    };
    core.stream.prependListener('error', onSocketDeath).prependListener('end', onSocketDeath);
    core.stream.prependListener('close', () => onSocketDeath());
    core.on('error', invalidate);
    return connection;
  });
}

/** Settles once the server has let go of the session, or the socket has been cut. */
export function closeConnection(connection: Connection, reason: DestroyReason): Promise<void> {
  const core = coreOf(connection);
  const { config, identity, cutShort, causeOfDeath } = sessions.get(connection)!;

  return closeInTime(core.stream, async (signal) => {
    if (!core._command && !cutShort) {
      if (core.state === 'authenticated') await connection.end();
      return closed(core.stream);
    }

    // Rejects the running command and those queued behind it, which the driver's destroy() leaves
    // pending. The socket goes first, so that the connection which kills takes this one's place.
    core.stream.emit('error', causeOfDeath ?? interruptedError(reason));
    core.stream.destroy();
    if (identity) await killSession(identity, config, signal);
  });
}
