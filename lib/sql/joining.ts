import type { AnyPool } from '../core/base-generic-object-pool.js';
import { noop } from '../core/utils/promises.js';
import {
  borrow,
  type Holding,
  holdingOf,
  leasesInTheWay,
  type LoanRequest,
} from '../context/holding.js';
import { admit, transactionOn } from './legacy/owned-transaction.js';
import { inheritedTransaction, type Scope } from '../context/scope.js';
import { assertSameSession } from './session.js';
import type { Transaction } from './transaction.js';

/** The transaction on this pool and key that `scope` is inside. It may have failed. */
export function transactionIn(
  scope: Scope,
  pool: AnyPool,
  key: string | undefined,
): Transaction | undefined {
  const connection = holdingOf(scope.holdings, pool, key)?.connection;
  return (connection && transactionOn(connection, scope)) ?? inheritedTransaction(scope, pool, key);
}

/** Throws unless the running code may join `transaction`. Gives the lease that it is on. */
export function holdingToJoin(transaction: Transaction, scope: Scope): Holding {
  transaction.assertUsable();
  assertSameSession(transaction);
  admit(transaction, scope);
  return transaction.connection.holding!;
}

/**
 * Waits for the caller's busy lease to fall free or for another, whichever comes first, so that a full
 * pool cannot deadlock on its own nested calls. It takes over the caller's hold on `busy`, and calls
 * `onServed` before anyone else can take the connection.
 */
export function freeOrOther(
  busy: Holding,
  request: LoanRequest,
  scope: Scope,
  onServed: (holding: Holding) => void,
): Promise<Holding> {
  return new Promise((resolve, reject) => {
    let isSettled = false;
    let withdrawBorrow: (reason: unknown) => void = noop;
    const settle = (holding: Holding | undefined, error?: unknown) => {
      if (isSettled) return void holding?.letGo();
      isSettled = true;
      if (holding) onServed(holding);
      withdrawBorrow(WITHDRAWN);
      if (holding !== busy) void busy.letGo();
      if (holding) resolve(holding);
      else reject(error);
    };
    const leaveLine = busy.connection!.whenFree({
      party: request,
      start: () => settle(busy),
      refuse: (error) => settle(undefined, error),
    });
    if (leasesInTheWay(request, scope.holdings)) return;
    const onWait = (withdraw: (reason: unknown) => void) => (withdrawBorrow = withdraw);
    // If the pool refuses, the wait for the caller's own lease goes on, and has the same limit.
    const takeOther = (other: Holding) => {
      if (!isSettled) leaveLine();
      settle(other);
    };
    void borrow({ ...request, onWait }, scope.holdings, takeOther, noop);
  });
}

/** Rejects only borrows that nobody awaits any more. */
const WITHDRAWN = new Error("The caller's own lease fell free first");
