import { AsyncResource } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { contextStorage, innermostLease, uncancellable } from '../context/async-context.js';
import {
  type Caller,
  describeCaller,
  describePoolKey,
  isSamePoolKey,
  type PoolKey,
} from '../context/caller.js';
import { leaseOf } from '../context/shared-lease.js';
import type { AnyPool } from '../core/base-generic-object-pool.js';
import { PoolError } from '../core/index.js';
import { isThenable } from '../core/utils/promises.js';
import { cancelWith, untilCancelled } from './cancel/cancel-transaction.js';
import { StatementQueue } from './statement-queue.js';
import { type SqlContext, withTransaction } from './transaction-context.js';
import { OTHER_SESSION, RETURNED_STREAM, transactionError } from './transaction-errors.js';
import type { Propagation, TransactionModes } from './transaction-modes.interface.js';
import { Transaction, type TransactionDefinition } from './transaction.js';

const FIRST_RETRY_MILLIS = 10;
const LONGEST_RETRY_MILLIS = 500;
/** Where ORMs keep the driver's error. */
const WRAPPED_AS = ['cause', 'driverError', 'original', 'parent'];

export interface Conduct {
  /** It runs inside its caller's transaction. */
  readonly joins: boolean;
  /** It needs a connection of its own. */
  readonly isApart: boolean;
  /** It begins a transaction, or a savepoint if it joins one. */
  readonly begins: boolean;
}

const NONE: Conduct = { joins: false, isApart: false, begins: false };
const BEGIN = { ...NONE, begins: true };
const JOIN = { ...NONE, joins: true };

/** A call that has no conduct for its situation is refused. */
const PROPAGATIONS: Record<Propagation, { inside?: Conduct; outside?: Conduct }> = {
  required: { inside: JOIN, outside: BEGIN },
  nested: { inside: { ...JOIN, begins: true }, outside: BEGIN },
  requiresNew: { inside: { ...BEGIN, isApart: true }, outside: BEGIN },
  supports: { inside: JOIN, outside: NONE },
  notSupported: { inside: { ...NONE, isApart: true }, outside: NONE },
  mandatory: { inside: JOIN },
  never: { outside: NONE },
};

export interface TransactionRules extends TransactionModes {
  readonly propagation?: Propagation | undefined;
  readonly retries?: number | undefined;
  readonly noRollbackFor?: ((error: unknown) => boolean) | undefined;
}

/** A transaction that a function runs in. */
export interface TransactionPlan extends Pick<TransactionDefinition, 'replaces' | 'ifOpen'> {
  readonly queue: StatementQueue;
  /** Makes it a savepoint. */
  readonly parent: Transaction | undefined;
  readonly caller: Caller;
  readonly rules: TransactionRules;
  /** Whether `BEGIN` may wait for the first statement. */
  readonly isLazy: boolean;
  /** Finishes a result that does its work only when it is read, such as an observable. */
  drain?(result: unknown): Promise<unknown> | undefined;
}

/** Knows of transactions on one connection that no async context carries. */
export interface TransactionLookup {
  /** `inherited` is the one that the context does carry. */
  find(context: SqlContext, inherited: Transaction | undefined): Transaction | undefined;
}

/** The transactions of one data source: which one the running code is in, and how one runs. */
export class TransactionManager {
  private lookups: WeakMap<StatementQueue, TransactionLookup> | undefined = undefined;
  private defaultIsolation: TransactionModes['isolation'] = undefined;

  /** Gives this level to the calls' transactions that name none. */
  setDefaultIsolation(level: TransactionModes['isolation']): void {
    this.defaultIsolation = level;
  }

  /** The modes that a call's outermost transaction gets. */
  modesFor({ isolation = this.defaultIsolation, readOnly }: TransactionModes): TransactionModes {
    return { isolation, readOnly };
  }

  /**
   * The transaction that code in `context` is inside, on one connection or on any of a pool and key.
   * It may have failed. `given` is the one that its handle or client was given out in.
   */
  current(
    context: SqlContext,
    on: StatementQueue | PoolKey,
    given?: Transaction,
  ): Transaction | undefined {
    const { transactions, leases } = context;
    const isQueue = on instanceof StatementQueue;
    const lease = isQueue ? undefined : leaseOf(leases, on);
    const queue = isQueue ? on : lease && StatementQueue.of(lease);

    const isOnKey = (each: Transaction) => isSamePoolKey(each.poolKey, on as PoolKey);
    const isOnQueue = (each: Transaction) =>
      each.queue === queue || each.definition.replaces === queue;
    let found = isQueue ? undefined : transactions?.findLast(isOnKey)?.current;
    if (queue) found ??= transactions?.findLast(isOnQueue)?.current;
    const lookup = queue && this.lookups?.get(queue);
    if (lookup) found = lookup.find(context, found);

    const bound = given?.current;
    return found && (!bound || found.isWithin(bound)) ? found : bound;
  }

  /** The lookup of one connection, which `create` makes if there is none. */
  lookupOn<Lookup extends TransactionLookup>(queue: StatementQueue, create: () => Lookup): Lookup {
    const lookups = (this.lookups ??= new WeakMap());
    if (!lookups.has(queue)) lookups.set(queue, create());
    return lookups.get(queue) as Lookup;
  }

  /** What a call does, given the transaction around it. Throws if its propagation forbids that. */
  conductOf(propagation: Propagation, around: Transaction | undefined, caller: Caller & PoolKey) {
    const { inside, outside } = PROPAGATIONS[propagation];
    // The late work of a failed transaction is refused only if it would have shared its outcome.
    const isInside = around && (inside?.joins || !around.root.isClosed);
    const conduct = isInside ? inside : outside;
    if (conduct) return conduct;
    throw new PoolError(
      'TRANSACTION_PROPAGATION',
      caller.pool.name,
      `${describePoolKey(caller)}: ${describeCaller(caller)} has { propagation: '${propagation}' }, ` +
        `but was called ${isInside ? 'inside' : 'outside'} a transaction.`,
    );
  }

  /** Notes that code is joining `transaction` by way of its context. Throws if it wants another session. */
  admit(transaction: Transaction, context: SqlContext): void {
    if (transaction.queue.shared?.hasSession() === false)
      throw transactionError(transaction, OTHER_SESSION);
    transaction.definition.observer?.onJoin(context);
  }

  /** Runs `work` in a transaction, and again after a conflict for as long as `retries` allows. */
  async run(
    plan: TransactionPlan,
    outer: SqlContext,
    work: (transaction: Transaction) => unknown,
  ): Promise<unknown> {
    const { queue, parent, caller, rules, replaces, ifOpen } = plan;
    const { readOnly, retries = 0 } = rules;
    const isolation = rules.isolation ?? (parent || ifOpen ? undefined : this.defaultIsolation);
    const definition = { isManaged: true, isolation, readOnly, replaces, ifOpen };
    const cancellation = outer.cancellation?.current;
    for (let attempt = 0; ; attempt++) {
      const transaction = new Transaction(queue, parent, caller, definition);
      const context = { ...outer, transactions: withTransaction(outer.transactions, transaction) };
      if (cancellation) cancelWith(cancellation, transaction);
      try {
        if (!plan.isLazy || !transaction.beginLazily())
          await untilCancelled(cancellation, queue, () => transaction.begin());
        const result = await untilCancelled(cancellation, queue, () =>
          contextStorage.run(context, perform, plan, transaction, work),
        );
        if (transaction.hasPendingWork) {
          if (isStream(result)) await assertNoOpenStream(transaction);
          await transaction.finishPendingWork();
        }
        // A call that is going to reject must not commit first.
        outer.call?.assertNotFailed();
        await transaction.commit();
        if (result instanceof KeptError) return Promise.reject(result.error);
        return result;
      } catch (error) {
        await transaction.rollback(error);
        if (parent || attempt >= retries || queue.isOver) throw error;
        if (!transaction.sawConflict && !wrapsConflict(queue, error)) throw error;
      }
      const longest = Math.min(FIRST_RETRY_MILLIS * 2 ** attempt, LONGEST_RETRY_MILLIS);
      await untilCancelled(cancellation, queue, () => sleep(Math.random() * longest));
    }
  }

  /**
   * Calls `hook` once the running transaction and every level around it have committed, in the
   * caller's context, though never cancelled with it. With no transaction it calls it at once.
   */
  afterCommit(context: SqlContext, pool: AnyPool, hook: () => void): void {
    const innermost = context.transactions?.findLast((each) => each.poolKey?.pool === pool);
    // Calls know nothing of a lease from `pool.use()`, so only its transaction has its key.
    const isUnknown = innermost?.current && !context.leases.includes(innermost.queue.shared!);
    const key = (isUnknown ? innermost.poolKey : innermostLease(context, pool))?.key;
    const transaction = this.current(context, { pool, key });
    if (!transaction) return uncancellable(hook);
    const bound = AsyncResource.bind(() => uncancellable(hook));
    transaction.root.whenClosed(() => transaction.isCommitted && queueMicrotask(bound));
  }
}

/** Whether a call with this propagation runs inside its caller's transaction, if there is one. */
export function wouldJoin(propagation: Propagation): boolean {
  return !!PROPAGATIONS[propagation].inside?.joins;
}

/** Whether a call's error leaves its transaction to commit. A test that throws says no. */
export function keepsTransaction({ noRollbackFor }: TransactionRules, error: unknown): boolean {
  try {
    const verdict: unknown = noRollbackFor?.(error);
    // A promise would say yes to every error.
    return !!verdict && !isThenable(verdict);
  } catch {
    return false;
  }
}

/** The outcome of work that failed with an error for which its transaction still commits. */
class KeptError {
  constructor(readonly error: unknown) {}
}

/** Runs in the transaction's context, since a lazy query starts when it is adopted. */
function perform(
  plan: TransactionPlan,
  transaction: Transaction,
  work: (transaction: Transaction) => unknown,
): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const fail = (error: unknown) =>
      keepsTransaction(plan.rules, error) ? resolve(new KeptError(error)) : reject(error);
    const finish = (result: unknown) => {
      const drained = plan.drain?.(result);
      if (drained) drained.then(resolve, fail);
      else resolve(result);
    };
    transaction.onInterrupt(reject);
    try {
      Promise.resolve(work(transaction)).then(finish, fail);
    } catch (error) {
      fail(error);
    }
  });
}

async function assertNoOpenStream(transaction: Transaction): Promise<void> {
  // mysql2's pool makes a stream a tick before it has a connection for it.
  await new Promise((resolve) => process.nextTick(resolve));
  if (transaction.queue.hasOpenStream) throw transactionError(transaction, RETURNED_STREAM);
}

/** A Node stream, a cursor, or Nest's `StreamableFile`. */
function isStream(value: unknown): boolean {
  const { read, getStream } = Object(value) as Record<string, unknown>;
  return typeof (read ?? getStream) === 'function';
}

function wrapsConflict(queue: StatementQueue, error: unknown, depth = 0): boolean {
  if (typeof error !== 'object' || error === null || depth > 4) return false;
  return (
    queue.connection.isConflict(error) ||
    WRAPPED_AS.some((name) => wrapsConflict(queue, Reflect.get(error, name), depth + 1))
  );
}
