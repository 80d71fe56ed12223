import type { Client } from 'pg';
import { untraced } from '../../sql/factory/untraced.js';
import { forgetPreparedStatements, isEnding } from './client-internals.js';
import { PgConnection } from './pg-connection.js';

const DROPS_PREPARED_STATEMENTS = /\b(discard|deallocate(\s+prepare)?)\s+all\b/i;

/** Readies a client for its next borrower. A clean one costs no promise and no round trip. */
export function resetClient(client: Client, resetQuery?: string): Promise<void> | undefined {
  if (isEnding(client)) throw new Error('The borrower closed this connection.');

  const connection = PgConnection.of(client);
  connection.endLease();
  const isClean = connection.status === 'I' && !connection.origin.health.needsCheck;
  if (!isClean || resetQuery) return untraced(() => cleanUp(connection, resetQuery));
  return connection.hasPerTransactionSession ? connection.applySession(undefined) : undefined;
}

async function cleanUp(connection: PgConnection, resetQuery?: string): Promise<void> {
  const { object: client, origin } = connection;
  // Statements that the borrower did not wait for are still its own.
  const isOpen = await connection.inTransaction();
  // The pool's own get no settings: DISCARD ALL must be alone in its transaction.
  if (connection.hasPerTransactionSession) await connection.applySession(undefined);
  if (isOpen) await client.query('ROLLBACK');
  if (origin.health.needsCheck) await origin.health.check();
  if (!resetQuery) return;

  await client.query(resetQuery);
  // pg would go on using its named statements without preparing them again.
  if (DROPS_PREPARED_STATEMENTS.test(resetQuery)) forgetPreparedStatements(client);
  await connection.setUp.repeat();
}
