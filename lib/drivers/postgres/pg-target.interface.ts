import type { Client } from 'pg';
import type { StatementCache } from './statement-cache/statement-cache.js';

/** Idle, in a transaction, or in one that has failed. */
export type TransactionStatus = 'I' | 'T' | 'E';

/** What a statement needs of its connection. */
export interface PgTarget {
  readonly object: Client;
  readonly isPipelined: boolean;
  /** What the latest ReadyForQuery said. */
  readonly lastStatus: TransactionStatus | undefined;
  readonly statementCache: StatementCache | undefined;
  /** pg's own `query()`. */
  forward(config: unknown, values?: unknown, callback?: unknown): unknown;
}
