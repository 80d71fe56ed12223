import { listHolders } from '../core/errors/describe-holders.js';
import { PoolError } from '../core/index.js';
import type {
  InternalBorrowOptions,
  InternalLease,
} from '../core/interfaces/pool-internals.interface.js';
import { describePool } from '../core/utils/text.js';
import type { PoolKey } from './caller.js';
import type { Cancellation } from './cancellation.js';
import { SharedLease, wantedSession } from './shared-lease.js';

/** What a call or a drop-in pool asks of a pool. */
export interface LeaseRequest extends InternalBorrowOptions, PoolKey {
  readonly holder: string;
  readonly maxWaitMillis: number | undefined;
  /** Withdraws it, if it is waiting when its call is cancelled. */
  readonly cancellation?: Cancellation | undefined;
}

/**
 * Takes a new lease, with the session that the running code wants. It calls `served` or `refused`, at
 * once if it can, since each promise is a measurable part of a query's cost. The lease counts as one of
 * `owner`'s, which is another pool if a replica lends it.
 */
export function borrow<Result>(
  request: LeaseRequest,
  held: readonly SharedLease[],
  served: (lease: SharedLease) => Result,
  refused: (error: unknown) => Result,
  owner = request.pool,
): Result | Promise<Result> {
  const { pool, key } = request;
  let session: unknown;
  let lease: InternalLease<object> | Promise<InternalLease<object>>;
  try {
    const own = leasesInTheWay(request, held);
    if (own) throw exhaustedError(request, own);
    session = wantedSession(pool);
    lease = request.cancellation
      ? borrowUntil(request.cancellation, request)
      : pool.internals.borrow(key, request);
  } catch (error) {
    return refused(error);
  }
  const prepare = (given: InternalLease<object>) => {
    const shared = new SharedLease(owner, key, given, pool);
    const preparing = pool.internals.prepare(given, session);
    return preparing ? preparing.then(() => served(shared), refused) : served(shared);
  };
  return lease instanceof Promise ? lease.then(prepare, refused) : prepare(lease);
}

function borrowUntil(cancellation: Cancellation, request: LeaseRequest) {
  const { pool, key, holder, maxWaitMillis, priority, group } = request;
  let link: { leave(): void } | undefined;
  const onWait = (withdraw: (reason: unknown) => void) => {
    link = cancellation.onCancel(() => withdraw(cancellation.errorFor(pool)));
    request.onWait?.(withdraw);
  };
  const lease = pool.internals.borrow(key, { holder, maxWaitMillis, priority, group, onWait });
  return lease instanceof Promise ? lease.finally(() => link?.leave()) : lease;
}

/** The callers' own leases, if a borrow could be served only by one of them coming back. */
export function leasesInTheWay({ pool, key, group }: LeaseRequest, held: readonly SharedLease[]) {
  if (held.length === 0) return undefined;
  const own = held.filter((shared) => shared.lender === pool && shared.lease.isOpen);
  const caps = pool.internals.capsOf(key);
  const ofKey = own.filter((shared) => shared.key === key);
  const ofGroup = own.filter(({ lease }) => group !== undefined && lease.group === group);
  const hasRoom = own.length < caps.total && ofKey.length < caps.key && ofGroup.length < caps.group;
  return hasRoom ? undefined : own;
}

function exhaustedError({ pool, key }: LeaseRequest, own: SharedLease[]): PoolError {
  const holders = own.map(({ lease }) => lease.describe(performance.now()));
  return new PoolError(
    'POOL_EXHAUSTED',
    pool.name,
    `${describePool(pool.name, key)} is exhausted: this call needs a lease of its own, but its ` +
      `callers hold every slot.${listHolders(holders)}`,
  );
}
