import type { Caller } from '../context/caller.js';
import type { TransactionModes } from './transaction-modes.interface.js';
import type { Transaction } from './transaction.js';

/** What one `BEGIN` that a client has sent, and the `COMMIT` or `ROLLBACK` that ends it, come to. */
export interface TransactionStrategy {
  readonly transaction: Transaction;
  /** Whether the `BEGIN` opened that transaction, as against joining it. */
  readonly isOwn: boolean;
  /** If this rejects, `abort()` must follow. */
  begin(): Promise<unknown>;
  /** If this rejects, `abort()` must follow. */
  commit(): Promise<void>;
  /** Never rejects. */
  rollback(): Promise<void>;
  /** Cleans up after a `BEGIN` or a `COMMIT` that failed. Never rejects. */
  abort(error: unknown): Promise<void>;
}

/** A transaction that is one client's alone, as on the driver's own pool. */
export class LocalTransaction implements TransactionStrategy {
  readonly isOwn = true;

  constructor(readonly transaction: Transaction) {}

  begin(): Promise<unknown> {
    return this.transaction.begin();
  }

  commit(): Promise<void> {
    const { transaction } = this;
    if (!transaction.hasParticipants) return transaction.commit();
    // The rest of a transaction that has joined would otherwise be committed statement by statement.
    return transaction.finishPendingWork().then(() => transaction.commit());
  }

  rollback(): Promise<void> {
    return this.abort(this.transaction.lastError);
  }

  abort(error: unknown): Promise<void> {
    return this.transaction.rollback(error);
  }
}

const ORM_ROLLED_BACK =
  "was rolled back, because an ORM's transaction that had joined it was. To undo only a part, " +
  "run that part with { propagation: 'nested' }";

/** A `BEGIN` inside another's transaction. It is not sent, and its `ROLLBACK` dooms the whole. */
export class Participation implements TransactionStrategy {
  readonly isOwn = false;

  constructor(
    readonly transaction: Transaction,
    private readonly modes: TransactionModes,
    protected readonly caller: Caller,
  ) {}

  begin(): Promise<unknown> {
    return this.transaction.assertGives(this.modes, this.caller);
  }

  async commit(): Promise<void> {
    await this.abort();
    this.transaction.assertUsable();
  }

  rollback(): Promise<void> {
    this.transaction.markRollbackOnly(this.transaction.lastError, ORM_ROLLED_BACK);
    return this.abort();
  }

  async abort(): Promise<void> {}
}
