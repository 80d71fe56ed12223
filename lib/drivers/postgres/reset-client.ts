import type { Client } from 'pg';
import { endLoan } from '../../sql/sql-handle.js';
import {
  forgetPreparedStatements,
  inTransaction,
  isEnding,
  transactionStatus,
} from './client-internals.js';
import { healthOf } from './client-lifecycle.js';

const DROPS_PREPARED_STATEMENTS = /\b(discard|deallocate(\s+prepare)?)\s+all\b/i;

/** Readies a client for its next borrower. A clean one costs no promise and no round trip. */
export function resetClient(client: Client, resetQuery?: string): Promise<void> | undefined {
  if (isEnding(client)) throw new Error('The borrower closed this connection.');

  endLoan(client);
  const clean = transactionStatus(client) === 'I' && !healthOf(client).needsCheck;
  return clean && !resetQuery ? undefined : cleanUp(client, resetQuery);
}

async function cleanUp(client: Client, resetQuery?: string): Promise<void> {
  if (await inTransaction(client)) await client.query('ROLLBACK');
  if (healthOf(client).needsCheck) await healthOf(client).check();
  if (!resetQuery) return;

  await client.query(resetQuery);
  // pg would go on using its named statements without preparing them again.
  if (DROPS_PREPARED_STATEMENTS.test(resetQuery)) forgetPreparedStatements(client);
}
