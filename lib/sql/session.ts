import { PoolError } from '../core/index.js';
import { type Holding, wantedSession } from '../context/holding.js';
import { transactionError } from './transaction-errors.js';
import type { Transaction } from './transaction.js';
import { describePlace } from './branch-queue.js';

/** Code that wants no session may be a callback that has lost its context, and is let through. */
export function assertNoOtherSession(holding: Holding | undefined): void {
  const wanted = holding && wantedSession(holding.pool);
  if (!holding || !wanted || holding.hasSession(wanted)) return;
  throw new PoolError(
    'SESSION_MISMATCH',
    holding.pool.name,
    `${describePlace(holding)}: this statement was not sent, because its connection was borrowed ` +
      'with other session settings than the running code wants. Get a client, a query runner or a ' +
      'handle after the settings have changed, and not before.',
  );
}

export function assertSameSession(transaction: Transaction): void {
  const { holding } = transaction.connection;
  if (!holding || holding.hasSession()) return;
  throw transactionError(
    transaction,
    'has other session settings than this work wants, so the work cannot join it. To run it ' +
      "apart, use { propagation: 'requiresNew' } or @UsePooled({ isolated: true })",
  );
}
