import type { Client } from 'pg';
import { forgetLevels } from '../sql/transaction-level.js';
import { internals, inTransaction, transactionStatus } from './client-internals.js';

const DROPS_PREPARED_STATEMENTS = /\b(discard|deallocate(\s+prepare)?)\s+all\b/i;

/** Readies a client for its next borrower. A clean one costs no promise and no round trip. */
export function resetClient(client: Client, resetQuery?: string): Promise<void> | undefined {
  const { _ending } = internals(client);
  if (_ending) throw new Error('The borrower closed this connection.');

  forgetLevels(client);
  const clean = transactionStatus(client) === 'I';
  return clean && !resetQuery ? undefined : cleanUp(client, resetQuery);
}

async function cleanUp(client: Client, resetQuery?: string): Promise<void> {
  if (await inTransaction(client)) await client.query('ROLLBACK');
  if (!resetQuery) return;

  await client.query(resetQuery);
  // pg would go on using its named statements without preparing them again.
  if (DROPS_PREPARED_STATEMENTS.test(resetQuery)) {
    internals(client).connection.parsedStatements = {};
  }
}
