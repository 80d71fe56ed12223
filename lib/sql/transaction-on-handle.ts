import { callerIn, currentContext } from '../context/async-context.js';
import { HeldLock } from '../context/lock.js';
import { SharedLease } from '../context/shared-lease.js';
import { handleBehind, pinHandle, unwrap } from '../core/handle/lease-handle.js';
import { bindHandle, boundTransactionOf } from './bind-handle.js';
import { DataSource, openQueue } from './data-source.js';
import type { SqlClient } from './sql-client.js';
import { SqlConnection, type SqlDialect } from './sql-connection.js';
import type { StatementQueue } from './statement-queue.js';
import { TransactionManager } from './transaction-manager.js';

/** `db` is a handle, an object from `pool.use()`, or a connection that belongs to no pool. */
export function queueBehind(
  db: object,
  dialect: SqlDialect,
): { queue: StatementQueue; manager: TransactionManager } {
  const object = unwrap(db);
  const work = handleBehind(db)?.pendingWork;
  let shared = work instanceof SharedLease ? work : undefined;
  const client = shared ? undefined : (SqlConnection.find(object)?.sink as SqlClient | undefined);
  if (client) return client;
  shared ??= DataSource.adopt(object);
  if (!shared) {
    const manager = new TransactionManager();
    return { queue: openQueue(object, dialect, undefined, manager), manager };
  }
  const source = DataSource.of(shared.pool);
  return { queue: source.queueOf(shared, dialect), manager: source.transactions };
}

export async function transactionOnHandle<T extends object, Result>(
  db: T,
  dialect: SqlDialect,
  work: (db: T) => Result | PromiseLike<Result>,
): Promise<Result> {
  const context = currentContext();
  const { queue: own, manager } = queueBehind(db, dialect);
  const parent = manager.current(context, own.current, boundTransactionOf(db));
  const moving = parent ? undefined : own.current.route?.beforeUse(context, {});
  if (moving) return moving.then(() => transactionOnHandle(db, dialect, work));
  const queue = parent?.queue ?? own.current;
  const { shared } = queue;
  const handle = queue.connection.object === unwrap(db) ? pinHandle(db) : (shared!.handle as T);
  const { holder, maxWaitMillis } = callerIn(context);
  const caller = { holder, maxWaitMillis };

  shared?.hold();
  try {
    if (parent?.isCommitting) {
      await parent.closed();
      return await transactionOnHandle(db, dialect, work);
    }
    parent?.assertUsable();
    parent?.definition.observer?.onJoin(context);
    parent?.join(caller);
    const lock = await HeldLock.acquire(parent ?? shared ?? queue, context.lock, caller, shared);
    try {
      const plan = { queue, parent, caller, rules: {}, ifOpen: 'nest', isLazy: false } as const;
      return (await manager.run(plan, { ...context, lock }, (transaction) =>
        work(bindHandle(handle, transaction, manager)),
      )) as Result;
    } finally {
      lock.release();
    }
  } finally {
    parent?.leave(caller);
    void shared?.letGo();
  }
}
