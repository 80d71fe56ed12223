import type { Scope } from '../../context/scope.js';
import type { SharedConnection } from '../shared-connection.js';
import { transactionError } from '../transaction-errors.js';
import type { Transaction } from '../transaction.js';

const TOOK_IN_OTHERS =
  'was rolled back along with work that may have come from a parallel branch, since asPgPool() ' +
  "cannot tell that from the ORM's own callback. Use createPgPool() and @Transactional(), or " +
  'begin the transaction in a @UsePooled() method of its own';

/**
 * A transaction that was begun with SQL on a shared lease has no async context of its own. It belongs
 * to the scope that sent the `BEGIN`: that call, and the calls that it makes from then on.
 */
interface Ownership {
  readonly scope: Scope;
  /** True while the code that runs is a direct result of one of its statements' answers. */
  isAnswering: boolean;
  /** It has taken in work that may not be its own. */
  hasGuests: boolean;
}

const ownerships = new WeakMap<Transaction, Ownership>();
/** Each scope's latest transaction, if that came from `asPgPool()` and was rolled back. */
const rolledBack = new WeakMap<Scope, Transaction>();

export function own(transaction: Transaction, scope: Scope): void {
  rolledBack.delete(scope);
  ownerships.set(transaction, { scope, isAnswering: false, hasGuests: false });
  (transaction.connection.byOwner ??= new Map()).set(scope, transaction);
  transaction.onAnswer =
    transaction.origin === 'asPgPool' ? () => answered(transaction) : undefined;
  transaction.onAnswer?.();
}

/** Called as the transaction's end is asked for. What its scope sends from now on is outside it. */
export function disown(transaction: Transaction): void {
  const ownership = ownerships.get(transaction);
  const { byOwner } = transaction.connection;
  if (!ownership || !byOwner!.get(ownership.scope)?.isWithin(transaction)) return;
  const { parent } = transaction;
  const isSameOwner = parent && ownerships.get(parent)?.scope === ownership.scope;
  if (isSameOwner && parent.state === 'open') byOwner!.set(ownership.scope, parent);
  else byOwner!.delete(ownership.scope);
}

export function noteRollback(transaction: Transaction): void {
  const ownership = transaction.origin === 'asPgPool' ? ownerships.get(transaction) : undefined;
  if (!ownership?.scope.call) return;
  rolledBack.set(ownership.scope, transaction);
  // A guest was told that its write had succeeded, so the call that encloses it must fail.
  if (ownership.hasGuests)
    ownership.scope.call.mustFail(transactionError(transaction, TOOK_IN_OTHERS));
}

/** Notes that a statement or a call is joining by way of its scope alone. */
export function admit(transaction: Transaction, scope: Scope): void {
  if (transaction.origin !== 'asPgPool' || scope.transactions?.includes(transaction)) return;
  const ownership = ownerships.get(transaction);
  if (ownership && !ownership.isAnswering) ownership.hasGuests = true;
}

function answered(transaction: Transaction): void {
  transaction.parent?.onAnswer?.();
  const ownership = ownerships.get(transaction)!;
  if (ownership.isAnswering) return;
  ownership.isAnswering = true;
  // A tick that a microtask schedules runs when no microtask is left, and before any timer or I/O.
  queueMicrotask(() => process.nextTick(() => (ownership.isAnswering = false)));
}

/** The transaction that code in `scope` is inside, as far as this connection goes. */
export function transactionOn(connection: SharedConnection, scope: Scope): Transaction | undefined {
  const owned = connection.byOwner?.get(scope);
  if (owned) return owned;
  // Once the call has failed too, what is left in its scope is no error handling, but a late branch.
  const failed = scope.call?.hasFailed ? rolledBack.get(scope) : undefined;
  if (failed?.connection === connection) return failed;
  const inherited = scope.transactions?.findLast(
    (each) => each.connection === connection || each.replaces === connection,
  )?.current;
  const { top } = connection;
  if (inherited || !top || !connection.byOwner?.size) return inherited;
  // One method may begin a transaction for its caller, and a driver's callback may have no scope.
  const owner = top.state === 'open' ? ownerships.get(top)?.scope : undefined;
  return owner && (owner.call?.hasEnded || scope.holdings.length === 0) ? top : undefined;
}
