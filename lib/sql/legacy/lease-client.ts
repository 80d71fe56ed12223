import { describePoolKey } from '../../context/caller.js';
import { PoolError } from '../../core/index.js';
import { DONE } from '../../core/utils/promises.js';
import type { Control } from '../parse-controls.js';
import type { ServerDefinition } from '../server-transaction.js';
import { SqlClient } from '../sql-client.js';
import type { Statement } from '../statement.js';
import type { SqlContext } from '../transaction-context.js';
import { transactionError, UNDID_OTHERS } from '../transaction-errors.js';
import { Transaction, type TransactionObserver } from '../transaction.js';
import { OwnedTransaction } from './handle-client.js';
import { Ownership } from './ownership.js';

const OVERLAPPED =
  'was rolled back. Two transactions overlapped on one connection, and the outer one ended first. ' +
  'Await the inner one, or use createPgPool(), which gives each a connection of its own';

const TOOK_IN_OTHERS =
  'was rolled back along with work that may have come from a parallel branch, since asPgPool() ' +
  "cannot tell that from the ORM's own callback. Use createPgPool() and @Transactional(), or " +
  'begin the transaction in a @UsePooled() method of its own';

const OUTLASTED_ITS_CALL =
  "was still open when its call returned, and had taken in some of that call's work, which may yet " +
  'be rolled back with it. Await the transaction, or use createPgPool()';

/** Notices work that may come from a branch beside the ORM's callback, and not from inside it. */
class GuestWatch implements TransactionObserver {
  readonly endsWithRollback = false;
  private sawGuest = false;
  private joins = 0;
  private readonly joinsAt = new Map<string, number>();
  /** True while the code that runs is a direct result of one of the transaction's replies. */
  private isAnswering = false;

  constructor(private readonly outer: TransactionObserver | undefined) {}

  get hasGuests(): boolean {
    return this.sawGuest;
  }

  onJoin({ transactions }: SqlContext): void {
    this.joins++;
    const isInherited = transactions?.some((each) => each.definition.observer === this);
    if (!isInherited && !this.isAnswering) this.sawGuest = true;
  }

  /** Returns whether the statement rolls back to a savepoint, past what may be a guest's work. */
  undoesGuests({ kind, operand }: Control): boolean {
    if (kind === 'savepoint') this.joinsAt.set(operand!, this.joins);
    return kind === 'rollbackTo' && this.sawGuest && this.joinsAt.get(operand!) !== this.joins;
  }

  onReply(): void {
    if (this.isAnswering) return;
    this.isAnswering = true;
    this.outer?.onReply();
    // A tick that a microtask schedules runs when no microtask is left, and before any timer or I/O.
    queueMicrotask(() => process.nextTick(() => (this.isAnswering = false)));
  }
}

/** An ORM's transaction on `asPgPool()`. Inside another it is a savepoint. */
class LeaseTransaction extends OwnedTransaction {
  private isEnding = false;

  constructor(
    transaction: Transaction,
    ownership: Ownership,
    private readonly context: SqlContext,
    private readonly watch: GuestWatch,
  ) {
    super(transaction, ownership);
  }

  override async begin(): Promise<void> {
    await super.begin();
    if (this.isEnding) return;
    // Until now the ORM's callback was not running, so whatever its context sent was beside it.
    this.ownership.own(this.transaction, this.context);
    this.watch.onReply();
    this.context.call?.beforeReturn(() => {
      if (this.isEnding || !this.watch.hasGuests) return;
      this.context.call!.mustFail(transactionError(this.transaction, OUTLASTED_ITS_CALL));
    });
  }

  override async commit(): Promise<void> {
    const { transaction } = this;
    const innermost = Transaction.innermostOn(transaction.queue);
    const isCovered = innermost !== transaction && innermost?.isWithin(transaction);
    this.isEnding = true;
    if (isCovered && innermost!.definition.observer instanceof GuestWatch)
      throw transactionError(transaction, OVERLAPPED);
    await super.commit();
  }

  override abort(error: unknown): Promise<void> {
    const { transaction, context, ownership } = this;
    this.isEnding = true;
    if (context.call && ownership.ownerOf(transaction)) {
      ownership.noteRollback(transaction, context);
      // A guest was told that its write had succeeded, so the call that encloses it must fail.
      if (this.watch.hasGuests)
        context.call.mustFail(transactionError(transaction, TOOK_IN_OTHERS));
    }
    return super.abort(error);
  }
}

/** What `asPgPool()` gives an ORM for a connection of its own, though it shares the lease's. */
export class LeaseClient extends SqlClient {
  protected strategyFor(
    definition: ServerDefinition,
    outer: Transaction | undefined,
    context: SqlContext,
  ): LeaseTransaction {
    const queue = outer?.queue ?? this.queue;
    const observer = new GuestWatch(outer?.definition.observer);
    const transaction = new Transaction(queue, outer, this.callerIn(context), {
      ...definition,
      ifOpen: definition.ifOpen ?? 'nest',
      isManaged: false,
      observer,
    });
    return new LeaseTransaction(transaction, Ownership.on(queue, this.manager), context, observer);
  }

  protected override send(statement: Statement, transaction: Transaction | undefined): void {
    const watch = transaction?.definition.observer;
    const control = statement.controls?.[0];
    if (control && watch instanceof GuestWatch && watch.undoesGuests(control))
      transaction!.markRollbackOnly(transaction!.lastError, UNDID_OTHERS);
    super.send(statement, transaction);
  }

  protected override endNothing({ kind }: Control): Promise<void> {
    if (kind === 'rollback') return DONE;
    const { shared } = this.queue;
    const message = `${describePoolKey(shared)}: COMMIT needs a BEGIN on the same client from connect().`;
    throw new PoolError('TRANSACTION_ABORTED', shared?.pool.name, message);
  }
}
