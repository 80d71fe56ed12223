import { PoolError } from '../core/index.js';
import type { SessionHooks } from '../core/interfaces/session-hooks.interface.js';
import type { AnyPool, Holding } from './holding.js';
import { transactionError } from './transaction-errors.js';
import type { Transaction } from './transaction.js';
import { describePlace } from './wait-line.js';

export function sessionHooksOf(pool: AnyPool): SessionHooks<object> | undefined {
  return pool.internals.factory.session;
}

/** Whether the running code wants the session that this lease was given. */
export function hasWantedSession({ pool, session }: Holding): boolean {
  const hooks = sessionHooksOf(pool);
  return !hooks || hooks.same(hooks.wanted(), session);
}

/** Code that wants no session may be a callback that has lost its context, and is let through. */
export function assertNoOtherSession(holding: Holding | undefined): void {
  const hooks = holding && sessionHooksOf(holding.pool);
  const wanted = hooks?.wanted();
  if (!hooks || !wanted || hooks.same(wanted, holding.session)) return;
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
  if (!holding || hasWantedSession(holding)) return;
  throw transactionError(
    transaction,
    'has other session settings than this work wants, so the work cannot join it. To run it ' +
      "apart, use { propagation: 'requiresNew' } or @UsePooled({ isolated: true })",
  );
}
