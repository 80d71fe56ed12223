import type { SessionHooks } from '../core/interfaces/session-hooks.interface.js';
import type { AnyPool, Holding } from './holding.js';
import { transactionError } from './transaction-errors.js';
import type { Transaction } from './transaction.js';

export function sessionHooksOf(pool: AnyPool): SessionHooks<object> | undefined {
  return pool.internals.factory.session;
}

/** Whether the running code wants the session that this lease was given. */
export function hasWantedSession({ pool, session }: Holding): boolean {
  const hooks = sessionHooksOf(pool);
  return !hooks || hooks.same(hooks.wanted(), session);
}

export function assertSameSession(transaction: Transaction): void {
  const { holding } = transaction.connection;
  if (!holding || hasWantedSession(holding)) return;
  throw transactionError(
    transaction,
    'has other session settings than this work wants, so the work cannot join it. To run it ' +
      "apart, use { propagation: 'requiresNew' } or @UsePooled({ isolated: true })",
  );
}
