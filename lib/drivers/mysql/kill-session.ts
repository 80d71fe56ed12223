import { setTimeout as sleep } from 'node:timers/promises';
import type { Connection } from 'mysql2/promise';
import { closed } from '../../sql/factory/close-in-time.js';
import { coreOf } from './core-connection.js';
import type { MysqlConfig } from './mysql-factory-options.interface.js';
import { selectRow, unlessRefused } from './select-row.js';
import { withNewConnection } from './with-new-connection.js';

const POLL_MILLIS = 20;

/**
 * A thread id alone is not safe to kill: after a restart or a failover, or behind a load balancer,
 * it belongs to someone else. The client's address and port, as the server sees them, settle it.
 */
export interface SessionIdentity {
  threadId: number;
  peer: string;
}

/** Gives nothing behind a proxy that has its own thread ids, or hides the process list. */
export async function identifySession(
  connection: Connection,
): Promise<SessionIdentity | undefined> {
  const { threadId } = connection;
  const peer = await findPeer(connection, `ID = ${threadId} AND ID = CONNECTION_ID()`).catch(
    unlessRefused,
  );
  return peer ? { threadId, peer } : undefined;
}

export async function isSameSession(asker: Connection, { threadId, peer }: SessionIdentity) {
  return (await findPeer(asker, `ID = ${threadId}`)) === peer;
}

/** Ends a session from a second one, as MySQL requires, and waits until its locks are free. */
export function killSession(
  { threadId, peer }: SessionIdentity,
  config: MysqlConfig,
  signal: AbortSignal,
): Promise<void> {
  return withNewConnection(config, signal, async (killer) => {
    const isAlive = () => isSameSession(killer, { threadId, peer });

    if (await isAlive()) {
      await killer.query(`KILL CONNECTION ${threadId}`).catch((error: { code?: string }) => {
        if (error.code !== 'ER_NO_SUCH_THREAD') throw error;
      });
      while (await isAlive()) await sleep(POLL_MILLIS, undefined, { signal });
    }
    await killer.end();
    await closed(coreOf(killer).stream);
  });
}

async function findPeer(connection: Connection, condition: string): Promise<string | undefined> {
  const sql = `SELECT HOST FROM information_schema.PROCESSLIST WHERE ${condition}`;
  const [host] = await selectRow(connection, sql);
  if (!host || /:\d+$/.test(host)) return host ?? undefined;

  // The clients of a Unix socket all have one address. But that server is the same one until it
  // restarts, and the upper bits of UUID_SHORT() are the time at which it started.
  const [started] = await selectRow(connection, 'SELECT UUID_SHORT() >> 24');
  return `${host} since ${started}`;
}
