import type { AsyncContext } from '../context/async-context.js';
import { isSamePoolKey, type PoolKey } from '../context/caller.js';
import type { Transaction } from './transaction.js';

/** The async context, with what this layer adds to it. */
export interface SqlContext extends AsyncContext {
  /** The innermost level on each connection, outermost first. Some may have ended. */
  readonly transactions?: readonly Transaction[] | undefined;
}

type Transactions = SqlContext['transactions'];

/** Drops those that `added` stands for, so that neither nesting nor a chain of calls grows the list. */
export function withTransaction(outer: Transactions, added: Transaction): Transactions {
  const isReplaced = (old: Transaction) =>
    old.queue === added.queue || (old.isClosed && isSamePoolKey(old.poolKey, added.poolKey));
  return outer ? [...outer.filter((old) => !isReplaced(old)), added] : [added];
}

export function withoutTransactions(outer: Transactions, poolKey: PoolKey): Transactions {
  return outer?.filter((old) => !isSamePoolKey(old.poolKey, poolKey));
}
