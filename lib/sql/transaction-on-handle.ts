import { handleBehind, pinHandle, unwrap } from '../core/handle/lease-handle.js';
import type { SqlDialect } from './driver-connection.js';
import { poolsWithDropIns } from './drop-in-registry.js';
import { Holding, wantedSession } from '../context/holding.js';
import { admit, transactionOn } from './legacy/owned-transaction.js';
import { runTransaction } from './run-transaction.js';
import { currentScope, partyIn } from '../context/scope.js';
import type { SharedConnection } from './shared-connection.js';
import { bindHandle, boundTransactionOf, currentLoanOf, shareConnection } from './sql-handle.js';
import { takeTurn } from '../context/turns.js';

/** Lets drop-in pools join a transaction on a lease from `pool.use()`, whose borrower returns it. */
function findLease(object: object): Holding | undefined {
  for (const pool of poolsWithDropIns()) {
    const lease = pool.internals.leases().find((each) => each.object === object);
    if (lease) return new Holding(pool, lease.describe(0).key, lease, wantedSession(pool));
  }
  return undefined;
}

/** `db` is a handle, or a bare connection. */
export function connectionBehind(db: object, dialect: SqlDialect): SharedConnection {
  const object = unwrap(db);
  const work = handleBehind(db)?.pendingWork;
  if (work instanceof Holding) return shareConnection(object, dialect, work);
  return currentLoanOf(object) ?? shareConnection(object, dialect, findLease(object));
}

export async function transactionOnHandle<T extends object, Result>(
  db: T,
  dialect: SqlDialect,
  work: (db: T) => Result | PromiseLike<Result>,
): Promise<Result> {
  const scope = currentScope();
  const home = connectionBehind(db, dialect);
  const given = boundTransactionOf(db)?.current;
  const ambient = transactionOn(home, scope);
  const parent = ambient && (!given || ambient.isWithin(given)) ? ambient : given;
  const connection = parent?.connection ?? home;
  const { holding } = connection;
  const handle = connection === home ? pinHandle(db) : (holding!.handle as T);
  const party = partyIn(scope);

  holding?.hold();
  try {
    if (parent?.state === 'committing') {
      await parent.closed();
      return await transactionOnHandle(db, dialect, work);
    }
    parent?.assertUsable();
    if (parent) admit(parent, scope);
    parent?.join(party);
    const turn = await takeTurn(parent ?? holding ?? connection, scope, party, holding);
    try {
      const plan = { connection, parent, party, options: { probes: true }, isLazy: false };
      return (await runTransaction(plan, { ...scope, turns: turn.turns }, (transaction) =>
        work(bindHandle(handle, transaction)),
      )) as Result;
    } finally {
      turn.end();
    }
  } finally {
    parent?.leave(party);
    void holding?.letGo();
  }
}
