import { noop } from '../../core/utils/promises.js';
import type { ServerDefinition } from '../server-transaction.js';
import { SqlClient } from '../sql-client.js';
import type { SqlContext } from '../transaction-context.js';
import {
  LocalTransaction,
  Participation,
  type TransactionStrategy,
} from '../transaction-strategy.js';
import { Transaction, type TransactionObserver } from '../transaction.js';
import { Ownership } from './ownership.js';

/** What follows a `ROLLBACK` on a handle is meant to run without the transaction. */
const OBSERVER: TransactionObserver = { endsWithRollback: true, onJoin: noop, onReply: noop };

/** A transaction that belongs to the context which sent its `BEGIN`. */
export class OwnedTransaction extends LocalTransaction {
  constructor(
    transaction: Transaction,
    protected readonly ownership: Ownership,
  ) {
    super(transaction);
  }

  override commit(): Promise<void> {
    this.ownership.disown(this.transaction);
    return super.commit();
  }

  override abort(error: unknown): Promise<void> {
    this.ownership.disown(this.transaction);
    return super.abort(error);
  }
}

/** The client behind a handle. Calls share it, so what was begun on it is found by their context. */
export class HandleClient extends SqlClient {
  protected strategyFor(
    definition: ServerDefinition,
    outer: Transaction | undefined,
    context: SqlContext,
  ): TransactionStrategy | undefined {
    const { queue } = this;
    const caller = this.callerIn(context);
    // A second BEGIN in its own transaction means what it means to the server.
    if (outer) return this.owns(outer) ? undefined : new Participation(outer, definition, caller);
    const transaction = new Transaction(queue, undefined, caller, {
      ...definition,
      isManaged: false,
      observer: OBSERVER,
    });
    const ownership = Ownership.on(queue, this.manager);
    ownership.own(transaction, context);
    return new OwnedTransaction(transaction, ownership);
  }

  protected override get given(): Transaction | undefined {
    return this.bound;
  }

  protected override indexToEnd(begun: readonly TransactionStrategy[], transaction?: Transaction) {
    return begun.findLastIndex((each) => each.transaction === transaction);
  }

  protected override isTidying(transaction: Transaction | undefined): boolean {
    return this.isOver || !!transaction?.hasFailed;
  }
}
