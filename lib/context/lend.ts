import { listHolders } from '../core/errors/describe-holders.js';
import { PoolError } from '../core/index.js';
import type {
  InternalBorrowOptions,
  InternalLease,
} from '../core/interfaces/pool-internals.interface.js';
import { noop } from '../core/utils/promises.js';
import { describePool } from '../core/utils/text.js';
import { greet } from './drop-in-registry.js';
import { fakeDialect } from './fake-dialect.js';
import { type AnyPool, Holding } from './holding.js';
import { admit, transactionOn } from './owned-transaction.js';
import type { Scope } from './scope.js';
import { assertSameSession, hasWantedSession, sessionHooksOf } from './session.js';
import { dialectOf, shareConnection } from './sql-handle.js';
import type { Transaction } from './transaction.js';

/** What a call or a drop-in pool asks of a pool. */
export interface LoanRequest extends InternalBorrowOptions {
  readonly pool: AnyPool;
  readonly key: string | undefined;
  readonly holder: string;
  readonly maxWaitMillis: number | undefined;
}

function holdingOf(scope: Scope, pool: AnyPool, key: string | undefined): Holding | undefined {
  if (scope.holdings.length === 0) return undefined;
  return scope.holdings.findLast((each) => each.pool === pool && each.key === key);
}

/** The transaction on this pool and key that `scope` is inside. It may have failed. */
export function transactionIn(
  scope: Scope,
  pool: AnyPool,
  key: string | undefined,
): Transaction | undefined {
  const connection = holdingOf(scope, pool, key)?.connection;
  return (
    (connection && transactionOn(connection, scope)) ??
    scope.transactions?.findLast(({ place }) => place?.pool === pool && place.key === key)?.current
  );
}

/** Throws unless the running code may join `transaction`. Gives the lease that it is on. */
export function holdingToJoin(transaction: Transaction, scope: Scope): Holding {
  transaction.assertUsable();
  assertSameSession(transaction);
  admit(transaction, scope);
  return transaction.connection.holding!;
}

/** The lease of the calls around `scope`, if the running code may share it. */
export function joinable(scope: Scope, pool: AnyPool, key: string | undefined) {
  const holding = holdingOf(scope, pool, key);
  if (!holding?.isHeld || !hasWantedSession(holding)) return undefined;
  // A fresh object in place of a revoked one would run the rest of a transaction outside it.
  holding.lease.assertOpen();
  return holding;
}

/** The caller's own leases, if a borrow could be served only by one of them coming back. */
function leasesInTheWay({ pool, key, group }: LoanRequest, scope: Scope): Holding[] | undefined {
  if (scope.holdings.length === 0) return undefined;
  const own = scope.holdings.filter((holding) => holding.pool === pool && holding.lease.isOpen);
  const caps = pool.internals.capsOf(key);
  const ofKey = own.filter((holding) => holding.key === key);
  const ofGroup = own.filter(({ lease }) => group !== undefined && lease.group === group);
  const hasRoom = own.length < caps.total && ofKey.length < caps.key && ofGroup.length < caps.group;
  return hasRoom ? undefined : own;
}

function exhaustedError({ pool, key }: LoanRequest, own: Holding[]): PoolError {
  const holders = own.map(({ lease }) => lease.describe(performance.now()));
  return new PoolError(
    'POOL_EXHAUSTED',
    pool.name,
    `${describePool(pool.name, key)} is exhausted: this call needs a lease of its own, but its ` +
      `callers hold every slot.${listHolders(holders)}`,
  );
}

/**
 * Takes a new lease, with the session that the running code wants. It calls `served` or `refused`, at
 * once if it can, since each promise is a measurable part of a query's cost.
 */
export function borrow<Result>(
  request: LoanRequest,
  scope: Scope,
  served: (holding: Holding) => Result,
  refused: (error: unknown) => Result,
): Result | Promise<Result> {
  const { pool, key } = request;
  let session: unknown;
  let lease: InternalLease<object> | Promise<InternalLease<object>>;
  try {
    const own = leasesInTheWay(request, scope);
    if (own) throw exhaustedError(request, own);
    session = sessionHooksOf(pool)?.wanted();
    lease = pool.internals.borrow(key, request);
  } catch (error) {
    return refused(error);
  }
  const handOver = (given: InternalLease<object>) => {
    const holding = prepare(request, given, session);
    return holding instanceof Holding ? served(holding) : holding.then(served, refused);
  };
  return lease instanceof Promise ? lease.then(handOver, refused) : handOver(lease);
}

function prepare(
  { pool, key }: LoanRequest,
  lease: InternalLease<object>,
  session: unknown,
): Holding | Promise<Holding> {
  const holding = new Holding(pool, key, lease, session);
  const discard = (error: unknown) => {
    void lease.invalidate();
    return Promise.reject(error);
  };
  const applySession = () => sessionHooksOf(pool)?.apply(lease.object, session);
  try {
    const greeted = greet(pool, lease.object);
    const ready = greeted ? greeted.then(applySession) : applySession();
    return ready ? ready.then(() => share(holding)).catch(discard) : share(holding);
  } catch (error) {
    return discard(error);
  }
}

function share(holding: Holding): Holding {
  const dialect = dialectOf(holding.pool);
  // Behind a test's factory there may be a real client, which transaction() must find untouched.
  if (dialect && dialect !== fakeDialect) shareConnection(holding.lease.object, dialect, holding);
  return holding;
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
    if (leasesInTheWay(request, scope)) return;
    const onWait = (withdraw: (reason: unknown) => void) => (withdrawBorrow = withdraw);
    // If the pool refuses, the wait for the caller's own lease goes on, and has the same limit.
    const takeOther = (other: Holding) => {
      if (!isSettled) leaveLine();
      settle(other);
    };
    void borrow({ ...request, onWait }, scope, takeOther, noop);
  });
}

/** Rejects only borrows that nobody awaits any more. */
const WITHDRAWN = new Error("The caller's own lease fell free first");
