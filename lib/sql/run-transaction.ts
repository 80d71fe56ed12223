import { setTimeout as sleep } from 'node:timers/promises';
import { type Scope, scopes } from '../context/scope.js';
import type { SharedConnection } from './shared-connection.js';
import { RETURNED_STREAM, transactionError } from './transaction-errors.js';
import { type Beginning, Transaction } from './transaction.js';
import type { Party } from './branch-queue.js';

const FIRST_RETRY_MILLIS = 10;
const LONGEST_RETRY_MILLIS = 500;
/** Where ORMs keep the driver's error. */
const WRAPPED_AS = ['cause', 'driverError', 'original', 'parent'];

export interface TransactionPlan {
  readonly connection: SharedConnection;
  /** Makes it a savepoint. */
  readonly parent: Transaction | undefined;
  readonly party: Party;
  readonly options: Beginning & { readonly retries?: number | undefined };
  /** The caller's lease, if that is not the one that it runs on. */
  readonly replaces?: SharedConnection | undefined;
  /** Whether `BEGIN` may wait for the first statement. */
  readonly isLazy: boolean;
  /** Finishes a result that does its work only when it is read, such as an observable. */
  drain?(result: unknown): Promise<unknown> | undefined;
}

/** Transactions that have ended on the same pool are dropped, so that the list cannot grow for ever. */
export function withTransaction(
  outer: Scope['transactions'],
  added: Transaction,
): readonly Transaction[] {
  const isReplaced = (old: Transaction) =>
    old === added ||
    (old.isClosed && old.place?.pool === added.place?.pool && old.place?.key === added.place?.key);
  return outer ? [...outer.filter((old) => !isReplaced(old)), added] : [added];
}

/** Runs `work` in a transaction, and again after a conflict for as long as `retries` allows. */
export async function runTransaction(
  plan: TransactionPlan,
  outer: Scope,
  work: (transaction: Transaction) => unknown,
): Promise<unknown> {
  const { connection, parent, party, options } = plan;
  for (let attempt = 0; ; attempt++) {
    const transaction = new Transaction(connection, parent, 'function', party, options);
    transaction.replaces = plan.replaces;
    const scope = { ...outer, transactions: withTransaction(outer.transactions, transaction) };
    try {
      if (!plan.isLazy || !transaction.beginLazily()) await transaction.begin();
      const result = await scopes.run(scope, perform, plan, transaction, work);
      if (transaction.hasPendingWork) {
        if (hasOpenStream(connection) && isStream(result))
          throw transactionError(transaction, RETURNED_STREAM);
        await transaction.finishPendingWork();
      }
      await transaction.commit();
      return result;
    } catch (error) {
      await transaction.rollback(error);
      if (parent || attempt >= (options.retries ?? 0) || connection.isOver) throw error;
      if (!transaction.sawConflict && !wrapsConflict(connection, error)) throw error;
    }
    await sleep(Math.random() * Math.min(FIRST_RETRY_MILLIS * 2 ** attempt, LONGEST_RETRY_MILLIS));
  }
}

/** Runs in the transaction's scope, since a lazy query starts when it is adopted. */
function perform(
  plan: TransactionPlan,
  transaction: Transaction,
  work: (transaction: Transaction) => unknown,
): Promise<unknown> {
  return new Promise((resolve, reject) => {
    transaction.failCall = reject;
    Promise.resolve(work(transaction)).then((result) => {
      const drained = plan.drain?.(result);
      if (drained) drained.then(resolve, reject);
      else resolve(result);
    }, reject);
  });
}

function hasOpenStream({ streams }: SharedConnection): boolean {
  return [...(streams ?? [])].some((statement) => statement.isStream);
}

/** A Node stream, a cursor, or Nest's `StreamableFile`. */
function isStream(value: unknown): boolean {
  const { read, getStream } = Object(value) as Record<string, unknown>;
  return typeof (read ?? getStream) === 'function';
}

function wrapsConflict(connection: SharedConnection, error: unknown, depth = 0): boolean {
  if (typeof error !== 'object' || error === null || depth > 4) return false;
  return (
    connection.driver.isConflict(error) ||
    WRAPPED_AS.some((name) => wrapsConflict(connection, Reflect.get(error, name), depth + 1))
  );
}
