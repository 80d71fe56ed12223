import type { AnyPool, Holding, HoldingCall } from '../../context/holding.js';
import {
  borrow,
  freeOrOther,
  holdingToJoin,
  joinable,
  type LoanRequest,
  transactionIn,
} from '../../context/lend.js';
import { runTransaction, withTransaction } from '../../context/run-transaction.js';
import { currentScope, innermostHolding, type Scope } from '../../context/scope.js';
import { sessionHooksOf } from '../../context/session.js';
import { bindHandle, dialectOf, shareConnection } from '../../context/sql-handle.js';
import type { Transaction } from '../../context/transaction.js';
import { integer } from '../../core/config/value-types.js';
import { PoolConfigError } from '../../core/index.js';
import { DONE } from '../../core/utils/promises.js';
import type { PoolKeyContext } from '../use-pooled-options.interface.js';
import type { PerCall, PoolUse } from './pool-use.js';

const NOT_SQL =
  'Transactions need a pool whose factory is postgresFactory() or mysqlFactory(), or a copy of one';

interface Claimant extends HoldingCall {
  readonly holder: string;
  onCancel(stop: (reason: unknown) => void): void;
}

function valueOf<Value extends string | number>(
  option: PerCall<Value> | undefined,
  given: PoolKeyContext,
): Value | undefined {
  return typeof option === 'function' ? option(given) : option;
}

export function checkTransactional(pool: AnyPool): void {
  if (!dialectOf(pool)) throw new PoolConfigError(pool.name, [NOT_SQL]);
}

/** What one call needs of one pool, and what it has got: a lease, and perhaps a transaction. */
export class Claim implements LoanRequest {
  readonly key: string | undefined = undefined;
  readonly maxWaitMillis: number | undefined;
  readonly priority: number | undefined;
  readonly group: string | undefined;
  readonly holder: string;
  /** The claim has one hold on it. */
  holding: Holding | undefined = undefined;
  /** The transaction that the call's method runs in. */
  transaction: Transaction | undefined = undefined;
  isReady = false;
  /** The caller's transaction, if this call has joined it. */
  private joined: Transaction | undefined = undefined;
  /** The caller's lease, if it was too busy to share. */
  private replaced: Holding | undefined = undefined;
  private isTaker = false;

  constructor(
    readonly use: PoolUse,
    readonly pool: AnyPool,
    private readonly call: Claimant,
    outer: Scope,
    given: PoolKeyContext,
  ) {
    if (pool.internals.isKeyed) {
      const key = use.key === undefined ? innermostHolding(outer, pool)?.key : use.key;
      this.key = pool.checkKey(valueOf(key, given));
    }
    if (use.transaction) checkTransactional(pool);
    const priority = valueOf(use.priority, given) ?? outer.call?.priority;
    this.holder = call.holder;
    this.maxWaitMillis = use.maxWaitMillis;
    this.priority = typeof priority === 'string' ? (integer.parse(priority) ?? priority) : priority;
    this.group = valueOf(use.group, given) ?? outer.call?.group;
  }

  /** Whether the call begins a transaction or a savepoint. */
  get begins(): boolean {
    const { transaction } = this.use;
    return !!transaction && (!this.joined || transaction.propagation === 'nested');
  }

  get handle(): object {
    const { transaction } = this;
    const { handle } = this.holding!;
    return transaction?.origin === 'function' ? bindHandle(handle, transaction) : handle;
  }

  onWait(withdraw: (reason: unknown) => void): void {
    this.call.onCancel(withdraw);
  }

  /** Takes a hold on what the caller has, if the call may share it. Never waits. */
  join(outer: Scope): void {
    const { pool, key, use } = this;
    if (use.isolated || (outer.holdings.length === 0 && !outer.transactions)) return;
    const transaction = transactionIn(outer, pool, key);
    if (transaction && use.transaction?.propagation === 'requiresNew') {
      if (!transaction.root.isClosed) return;
    } else if (transaction?.state === 'committing') {
      return;
    } else if (transaction) {
      this.holding = holdingToJoin(transaction, outer);
      this.holding.hold();
      this.transaction = this.joined = transaction;
      this.isReady = true;
      return transaction.join(this);
    }
    this.holding = joinable(outer, pool, key);
    this.holding?.hold();
  }

  /** Gets a lease that the call can start on, and returns what `next` or `refused` does. */
  acquire(outer: Scope, next: () => unknown, refused: (error: unknown) => unknown): unknown {
    const { holding, use } = this;
    if (!holding) {
      const committing = this.committingAround(outer);
      if (committing)
        return committing
          .closed()
          .then(() => this.join(outer))
          .then(next, refused);
      return borrow(this, outer, (served) => (this.keep(served, true), next()), refused);
    }
    const { connection } = holding;
    const isBusy = use.transaction
      ? connection?.isFree === false
      : !!connection?.top && !use.exclusive;
    if (!isBusy) return (this.keep(holding, false), next());
    this.holding = undefined;
    return freeOrOther(holding, this, outer, (served) => {
      if (served !== holding) this.replaced = holding;
      this.keep(served, served !== holding);
    }).then(next, refused);
  }

  /** Runs `work` in the transaction that the call asks for, if it asks for one. */
  transact(work: () => unknown, drain: (result: unknown) => Promise<unknown> | undefined): unknown {
    const { joined } = this;
    const options = this.use.transaction;
    if (!options) return work();
    const plan = {
      connection: this.holding!.connection!,
      parent: joined,
      party: this,
      options,
      replaces: this.replaced?.connection,
      isLazy: !sessionHooksOf(this.pool),
      drain,
    };
    const start = () => {
      if (!this.begins) return work();
      return runTransaction(plan, currentScope(), (transaction) => {
        this.transaction = transaction;
        return work();
      });
    };
    if (!joined || (!options.isolation && options.readOnly !== false)) return start();
    return joined.assertGives(options, this).then(start);
  }

  /** Hears of an error that the call's work threw. */
  judge(error: unknown): void {
    this.holding?.judge(error, this.use.invalidateOn);
    if (this.use.transaction && !this.begins) this.joined!.markRollbackOnly(error);
  }

  /** Resolves when the lease is back in its pool, if this was the last hold on it. */
  end(): Promise<void> {
    this.joined?.leave(this);
    if (this.isTaker) this.holding!.connection!.giveBack();
    return this.holding?.letGo(this.call) ?? DONE;
  }

  /** The transactions of the scope that the call's method runs in. */
  nestTransactions(outer: Scope['transactions']): Scope['transactions'] {
    if (this.joined) return withTransaction(outer, this.joined);
    if (!this.use.isolated) return outer;
    return outer?.filter(({ place }) => place?.pool !== this.pool || place.key !== this.key);
  }

  /** Whether the call may run on its own is not known until that transaction's outcome is. */
  private committingAround(outer: Scope): Transaction | undefined {
    const { use } = this;
    if (use.isolated || use.transaction?.propagation === 'requiresNew') return undefined;
    const transaction = transactionIn(outer, this.pool, this.key);
    return transaction?.state === 'committing' ? transaction : undefined;
  }

  private keep(holding: Holding, isBorrower: boolean): void {
    this.holding = holding;
    this.isReady = true;
    if (isBorrower) holding.setBorrower(this.call, this.use.invalidateOn);
    this.isTaker = this.use.transaction !== undefined;
    if (this.isTaker)
      shareConnection(holding.lease.object, dialectOf(this.pool)!, holding).take(this);
  }
}

/** Ended holdings of the same pools are dropped, so that a chain of calls cannot grow without end. */
export function nestHoldings(outer: Scope, claims: readonly Claim[]): readonly Holding[] {
  const own = claims.map(({ holding }) => holding!);
  if (outer.holdings.length === 0) return own;
  const isReplaced = (old: Holding) =>
    own.some((holding) => holding === old || (holding.pool === old.pool && !old.isHeld));
  return [...outer.holdings.filter((old) => !isReplaced(old)), ...own];
}
