import { originalOf } from '../../context/async-context.js';
import type { StatementQueue } from '../statement-queue.js';
import type { SqlContext } from '../transaction-context.js';
import type { TransactionLookup, TransactionManager } from '../transaction-manager.js';
import { Transaction } from '../transaction.js';

/**
 * A transaction that was begun with SQL on a shared lease has no async context of its own. It belongs
 * to the context that sent the `BEGIN`: that call, and the calls that it makes from then on.
 */
export class Ownership implements TransactionLookup {
  private readonly byOwner = new Map<SqlContext, Transaction>();
  private readonly owners = new WeakMap<Transaction, SqlContext>();
  /** Each context's latest transaction, if that came from `asPgPool()` and was rolled back. */
  private readonly rolledBack = new WeakMap<SqlContext, Transaction>();

  private constructor(private readonly queue: StatementQueue) {}

  static on(queue: StatementQueue, manager: TransactionManager): Ownership {
    return manager.lookupOn(queue, () => new Ownership(queue));
  }

  find(given: SqlContext, inherited: Transaction | undefined): Transaction | undefined {
    const context = originalOf(given);
    // Once the call has failed too, what is left in its context is no error handling, but a late branch.
    const failed = context.call?.hasFailed ? this.rolledBack.get(context) : undefined;
    const found = this.byOwner.get(context) ?? failed ?? inherited;
    if (found || this.byOwner.size === 0) return found;
    // One method may begin a transaction for its caller, and a driver's callback may have no context.
    const innermost = Transaction.innermostOn(this.queue);
    const owner = innermost?.isOpen ? this.owners.get(innermost) : undefined;
    return owner && (owner.call?.hasEnded || context.leases.length === 0) ? innermost : undefined;
  }

  ownerOf(transaction: Transaction): SqlContext | undefined {
    return this.owners.get(transaction);
  }

  own(transaction: Transaction, given: SqlContext): void {
    const context = originalOf(given);
    this.rolledBack.delete(context);
    this.owners.set(transaction, context);
    this.byOwner.set(context, transaction);
  }

  /** Called as the transaction's end is asked for. What its owner sends from now on is outside it. */
  disown(transaction: Transaction): void {
    const owner = this.owners.get(transaction);
    if (!owner || !this.byOwner.get(owner)?.isWithin(transaction)) return;
    const { parent } = transaction;
    if (parent?.isOpen && this.owners.get(parent) === owner) this.byOwner.set(owner, parent);
    else this.byOwner.delete(owner);
  }

  noteRollback(transaction: Transaction, owner: SqlContext): void {
    this.rolledBack.set(originalOf(owner), transaction);
  }
}
