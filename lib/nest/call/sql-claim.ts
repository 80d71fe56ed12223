import { currentContext } from '../../context/async-context.js';
import { type Caller, waitLimitOf } from '../../context/caller.js';
import type { AnyPool } from '../../core/base-generic-object-pool.js';
import { PoolConfigError } from '../../core/index.js';
import { DONE } from '../../core/utils/promises.js';
import { bindHandle } from '../../sql/bind-handle.js';
import { untilCancelled } from '../../sql/cancel/cancel-transaction.js';
import { type Acquisition, type ConnectionRequest, DataSource } from '../../sql/data-source.js';
import { StatementQueue } from '../../sql/statement-queue.js';
import {
  type SqlContext,
  withoutTransactions,
  withTransaction,
} from '../../sql/transaction-context.js';
import { neverEnded, transactionError } from '../../sql/transaction-errors.js';
import { keepsTransaction, wouldJoin } from '../../sql/transaction-manager.js';
import type { Propagation } from '../../sql/transaction-modes.interface.js';
import type { Transaction } from '../../sql/transaction.js';
import { Drain, isDrainable } from '../results/drain-result.js';
import { Claim } from './claim.js';

const NOT_SQL =
  'Transactions need a pool whose factory is postgresFactory() or mysqlFactory(), or a copy of one';

export function checkTransactional(pool: AnyPool): void {
  if (!DataSource.find(pool)?.dialect) throw new PoolConfigError(pool.name, [NOT_SQL]);
}

/** A claim on an SQL pool, with the transaction that the call joins or begins. */
export class SqlClaim extends Claim implements ConnectionRequest {
  private readonly source = DataSource.of(this.pool);
  private acquisition: Acquisition | undefined = undefined;
  /** The transaction that the call's method runs in. */
  private transaction: Transaction | undefined = undefined;
  private hasEnded = false;

  get caller(): Caller {
    return this;
  }

  get propagation(): Propagation {
    const rules = this.use.transaction;
    return rules ? (rules.propagation ?? 'required') : 'supports';
  }

  get modes(): ConnectionRequest['modes'] {
    return this.use.transaction;
  }

  get sharing(): ConnectionRequest['sharing'] {
    return this.use.isolated ? 'never' : this.use.exclusive ? 'always' : 'whenClear';
  }

  override get handle(): object | undefined {
    const { transaction } = this;
    const handle = super.handle;
    return handle && transaction?.isManaged
      ? bindHandle(handle, transaction, this.source.transactions)
      : handle;
  }

  override get lockSubject(): object {
    return this.transaction ?? super.lockSubject;
  }

  /** The caller's transaction, if this call has joined it. */
  private get joined(): Transaction | undefined {
    return this.acquisition?.transaction;
  }

  override transactionsIn(outer: SqlContext['transactions']): SqlContext['transactions'] {
    const { conduct } = this.acquisition!;
    if (this.joined) return withTransaction(outer, this.joined);
    const staysOut = this.use.isolated || (!conduct.begins && !wouldJoin(this.propagation));
    return staysOut ? withoutTransactions(outer, this) : outer;
  }

  override run(work: () => unknown): unknown {
    const { joined } = this;
    const rules = this.use.transaction;
    if (!rules) return work();
    if (!joined || (!rules.isolation && rules.readOnly !== false)) return this.transact(work);
    return joined.assertGives(rules, this).then(() => this.transact(work));
  }

  /** Not for a `ROLLBACK` that was sent as SQL, after which the call may carry on. */
  override whenRolledBack(listener: (refusal: unknown) => void): void {
    if (this.joined?.isManaged) this.joined.whenRolledBack(listener);
  }

  override onError(error: unknown): void {
    const rules = this.use.transaction;
    super.onError(error);
    if (!rules || this.acquisition?.conduct.begins || this.hasEnded) return;
    const isCancelled = this.cancellation?.isCancelled;
    if (isCancelled || !keepsTransaction(rules, error)) this.joined?.markRollbackOnly(error);
    // It can no longer commit, so its locks need not wait for its caller.
    if (isCancelled) this.joined?.cancel();
  }

  /** The transaction that it has joined was cancelled, while its method may hang. */
  abandon(): void {
    void this.end();
  }

  override end(): Promise<void> {
    if (this.hasEnded) return DONE;
    this.hasEnded = true;
    this.joined?.leave(this);
    if (this.acquisition?.isCheckedOut) StatementQueue.of(this.shared!)!.checkIn();
    return super.end();
  }

  protected override keep(outer: SqlContext): (() => void) | undefined {
    const around = this.source.transactions.current(outer, this);
    if (!around) return super.keep(outer);
    if (!wouldJoin(this.propagation)) return undefined;
    const participant = { holder: this.holder };
    around.join(participant);
    return () => around.leave(participant);
  }

  protected override request(
    outer: SqlContext,
    next: () => unknown,
    refused: (error: unknown) => unknown,
  ): unknown {
    const served = (acquisition: Acquisition) => {
      this.acquisition = acquisition;
      this.transaction = acquisition.transaction;
      // A COMMIT that is sent by hand may come from this very call, and must not wait for it.
      if (this.use.transaction || this.transaction?.isManaged) this.transaction?.join(this);
      this.take(acquisition.shared, acquisition.isBorrowed);
      return next();
    };
    return this.source.acquire(this, outer, served, refused);
  }

  private transact(work: () => unknown): unknown {
    const { conduct, shared, replaces, transaction: parent } = this.acquisition!;
    const queue = StatementQueue.of(shared)!;
    // A caller that stopped reading would otherwise commit a part of this call's work.
    const joining = () => Promise.resolve(work()).then((done) => this.drain(done) ?? done);
    if (!conduct.begins) return untilCancelled(this.cancellation, queue, parent ? joining : work);
    const plan = {
      queue,
      parent,
      caller: this,
      rules: this.use.transaction!,
      replaces,
      isLazy: !shared.lender.internals.factory.session,
      drain: (result: unknown) => this.drain(result),
    };
    return this.source.transactions.run(plan, currentContext(), (transaction) => {
      this.transaction = transaction;
      return work();
    });
  }

  private drain(result: unknown): Promise<unknown> | undefined {
    if (!isDrainable(result)) return undefined;
    const transaction = this.transaction!;
    const drain = new Drain(waitLimitOf(this, this), (symptom) =>
      transactionError(transaction, neverEnded(symptom)),
    );
    this.call.onCancel(() => drain.callerLeft());
    // A request may stream for days, and make many such calls.
    const stopListening = currentContext().request?.whenCutShort(() => drain.requestCutShort());
    transaction.whenRolledBack((refusal) => drain.stop(refusal));
    return drain.run(result).finally(stopListening);
  }
}
