import type { Connection } from 'mysql2/promise';
import { abortable } from '../../core/utils/abortable.js';
import { noop } from '../../core/utils/promises.js';
import { withCancelSocket } from '../../sql/cancel/cancel-sockets.js';
import type { CancelAttempt } from '../../sql/cancel/stop-statement.js';
import { closed, closeInTime } from '../../sql/factory/close-in-time.js';
import type { ServerAddress } from '../../sql/factory/server-address.js';
import { coreOf } from './core-connection.js';
import { isSameSession, type SessionIdentity } from './kill-session.js';
import type { MysqlConfig } from './mysql-factory-options.interface.js';
import { withNewConnection } from './with-new-connection.js';

/** A connection, and the way to its server. */
export interface KillTarget {
  readonly connection: Connection;
  readonly identity: SessionIdentity | undefined;
  readonly address: ServerAddress | undefined;
  /** Settings that lead to the same server, wherever the host's name points by then. */
  readonly sameServer: MysqlConfig;
}

/** A session that the kills for one server and account share, for as long as there are any. */
interface Killer {
  readonly session: Promise<Connection>;
  users: number;
}

const killers = new Map<unknown, Killer>();

/** Sends `KILL QUERY` from a second session, and resolves once the server has answered. */
export function killQuery(target: KillTarget, attempt: CancelAttempt): Promise<void> {
  const { connection, identity, address, sameServer } = target;
  if (!identity)
    return Promise.reject(new Error('The server does not say which session this connection has.'));
  const { socketPath, user } = connection.config;
  const server = address ? `${address.host}:${address.port}` : socketPath;
  // Only its settings tell where a stream of the app's own leads.
  const account = server ? `${user}@${server}` : sameServer;

  return withCancelSocket(server ?? sameServer, attempt.signal, async () => {
    if (!attempt.isRunning()) return;
    await withKiller(account, sameServer, attempt.signal, async (killer) => {
      if (!(await isSameSession(killer, identity)))
        throw new Error('The session to cancel is not on the server that answered.');
      if (attempt.isRunning()) await killer.query(`KILL QUERY ${identity.threadId}`);
    });
  });
}

async function withKiller(
  account: unknown,
  config: MysqlConfig,
  signal: AbortSignal,
  use: (session: Connection) => Promise<void>,
): Promise<void> {
  const killer = killers.get(account) ?? {
    session: withNewConnection(config, signal, (session) => Promise.resolve(session)),
    users: 0,
  };
  const retire = () => killers.get(account) === killer && killers.delete(account);
  killers.set(account, killer);
  killer.users++;
  try {
    await abortable(signal, killer.session.then(use), noop);
  } catch (error) {
    retire();
    throw error;
  } finally {
    if (--killer.users === 0) {
      retire();
      killer.session.then(close).catch(noop);
    }
  }
}

function close(session: Connection): Promise<void> {
  const { stream } = coreOf(session);
  return closeInTime(stream, () => session.end().then(() => closed(stream)));
}
