import { waitLimitOf } from '../../sql/branch-queue.js';
import type { Holding, LoanRequest } from '../../context/holding.js';
import { freeOrOther, holdingToJoin, transactionIn } from '../../sql/joining.js';
import { runTransaction, withTransaction } from '../../sql/run-transaction.js';
import { currentScope, type Scope } from '../../context/scope.js';
import { bindHandle, dialectOf, shareConnection } from '../../sql/sql-handle.js';
import { neverEnded, transactionError } from '../../sql/transaction-errors.js';
import type { Transaction } from '../../sql/transaction.js';
import type { AnyPool } from '../../core/base-generic-object-pool.js';
import { PoolConfigError } from '../../core/index.js';
import { Drain, isDrainable } from '../results/drain-result.js';
import type { PoolUse } from './pool-use.js';

const NOT_SQL =
  'Transactions need a pool whose factory is postgresFactory() or mysqlFactory(), or a copy of one';

export function checkTransactional(pool: AnyPool): void {
  if (!dialectOf(pool)) throw new PoolConfigError(pool.name, [NOT_SQL]);
}

/** What transactions add to a call's claim: the one that it joins or begins, and a busy connection. */
export class SqlClaim {
  /** The transaction that the call's method runs in. */
  transaction: Transaction | undefined = undefined;
  /** The caller's transaction, if this call has joined it. */
  private joined: Transaction | undefined = undefined;
  /** The caller's lease, if it was too busy to share. */
  private replaced: Holding | undefined = undefined;
  /** The lease whose connection this call has taken for a transaction of its own. */
  private taken: Holding | undefined = undefined;

  constructor(
    private readonly claim: LoanRequest,
    private readonly use: PoolUse,
  ) {
    if (use.transaction) checkTransactional(claim.pool);
  }

  /** The caller's transaction, if it has a say in which lease the call gets. */
  around(outer: Scope): Transaction | undefined {
    const transaction = transactionIn(outer, this.claim.pool, this.claim.key);
    return this.requiresNew && transaction?.root.isClosed ? undefined : transaction;
  }

  /** Gives the lease of the caller's transaction, unless the call must stay out of it. */
  join(transaction: Transaction, outer: Scope): Holding | undefined {
    if (this.requiresNew || transaction.state === 'committing') return undefined;
    const holding = holdingToJoin(transaction, outer);
    this.transaction = this.joined = transaction;
    transaction.join(this.claim);
    return holding;
  }

  /** Whether the call may run on its own is not known until the caller's commit has ended. */
  pendingCommit(outer: Scope): Promise<unknown> | undefined {
    const transaction = this.use.isolated || this.requiresNew ? undefined : this.around(outer);
    return transaction?.state === 'committing' ? transaction.closed() : undefined;
  }

  /** Whether a parallel branch has the connection of a lease that the call would share. */
  isBusy({ connection }: Holding): boolean {
    const { transaction, exclusive } = this.use;
    if (this.joined) return false;
    return transaction ? connection?.isFree === false : !!connection?.top && !exclusive;
  }

  freeOrOther(busy: Holding, outer: Scope, onServed: (holding: Holding) => void) {
    return freeOrOther(busy, this.claim, outer, (served) => {
      if (served !== busy) this.replaced = busy;
      onServed(served);
    });
  }

  /** Keeps parallel branches off the connection, if the call is to begin a transaction on it. */
  take(holding: Holding): void {
    if (!this.use.transaction || this.joined) return;
    shareConnection(holding.lease.object, dialectOf(holding.pool)!, holding).take(this.claim);
    this.taken = holding;
  }

  /** Runs `work` in the transaction that the call asks for. */
  transact(holding: Holding, work: () => unknown): unknown {
    const { joined, claim } = this;
    const options = this.use.transaction!;
    const plan = {
      connection: holding.connection!,
      parent: joined,
      party: claim,
      options,
      replaces: this.replaced?.connection,
      isLazy: !claim.pool.internals.factory.session,
      drain: (result: unknown) => this.drain(result),
    };
    const start = () => {
      // A caller that stopped reading would otherwise commit a part of this call's work.
      if (!this.begins)
        return Promise.resolve(work()).then((result) => this.drain(result) ?? result);
      return runTransaction(plan, currentScope(), (transaction) => {
        this.transaction = transaction;
        return work();
      });
    };
    if (!joined || (!options.isolation && options.readOnly !== false)) return start();
    return joined.assertGives(options, claim).then(start);
  }

  bind(handle: object): object {
    const { transaction } = this;
    return transaction?.origin === 'function' ? bindHandle(handle, transaction) : handle;
  }

  /** The transactions of the scope that the call's method runs in. */
  nest(outer: Scope['transactions']): Scope['transactions'] {
    const { pool, key } = this.claim;
    if (this.joined) return withTransaction(outer, this.joined);
    if (!this.use.isolated) return outer;
    return outer?.filter(({ place }) => place?.pool !== pool || place.key !== key);
  }

  /** Not for a `ROLLBACK` that was sent as SQL, after which the call may carry on. */
  whenRolledBack(listener: (refusal: unknown) => void): void {
    const { joined } = this;
    if (joined?.origin === 'function') joined.whenRolledBack(listener);
  }

  /** Hears of an error that the call's work threw. */
  judge(error: unknown): void {
    if (this.use.transaction && !this.begins) this.joined!.markRollbackOnly(error);
  }

  end(): void {
    this.joined?.leave(this.claim);
    this.taken?.connection!.giveBack();
  }

  private drain(result: unknown): Promise<unknown> | undefined {
    if (!isDrainable(result)) return undefined;
    const { claim } = this;
    const transaction = this.transaction!;
    const drain = new Drain(waitLimitOf(claim, claim), (symptom) =>
      transactionError(transaction, neverEnded(symptom)),
    );
    claim.onWait?.(() => drain.callerLeft());
    // A request may stream for days, and make many such calls.
    const stopListening = currentScope().request?.whenCutShort(() => drain.requestCutShort());
    transaction.whenRolledBack((refusal) => drain.stop(refusal));
    return drain.run(result).finally(stopListening);
  }

  private get requiresNew(): boolean {
    return this.use.transaction?.propagation === 'requiresNew';
  }

  /** Whether the call begins a transaction or a savepoint. */
  private get begins(): boolean {
    return !this.joined || this.use.transaction?.propagation === 'nested';
  }
}
