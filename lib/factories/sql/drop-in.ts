import { waitLimit } from '../../core/config/base-object-pool.config.js';
import { readOption } from '../../core/config/read-settings.js';
import type { SqlDialect } from '../../context/driver-connection.js';
import { type LoanHook, registerDropIn } from '../../context/drop-in-registry.js';
import type { AnyPool, Holding } from '../../context/holding.js';
import {
  borrow,
  freeOrOther,
  holdingToJoin,
  joinable,
  type LoanRequest,
  transactionIn,
} from '../../context/lend.js';
import { currentScope, holderIn, innermostHolding, type Scope } from '../../context/scope.js';
import { shareConnection } from '../../context/sql-handle.js';
import type { Transaction } from '../../context/transaction.js';
import { Checkout } from './checkout.js';
import type { DropInOptions } from './drop-in-options.js';
import { holderNamer } from './holder-name.js';

const valueOf = <Value>(option: Value | (() => Value)): Value =>
  typeof option === 'function' ? (option as () => Value)() : option;

/** What the drop-in pools of all drivers share: which connection a caller gets, and who has one. */
export class DropIn {
  private readonly nameAfter: ReturnType<typeof holderNamer>;
  private readonly loanHooks: Set<LoanHook>;
  private readonly checkouts = new Set<Checkout>();
  /** The size at which to forget the checkouts that were reclaimed and never released. */
  private pruneAt = 64;
  private waiting = 0;
  private onDrained: (() => void) | undefined = undefined;
  private readonly seen = new WeakSet<object>();
  private greet: LoanHook | undefined = undefined;

  constructor(
    readonly pool: AnyPool,
    private readonly dialect: SqlDialect,
    private readonly options: DropInOptions,
    /** The function that made it, which names its leases when nothing else does. */
    maker: string,
  ) {
    this.nameAfter = holderNamer(maker);
    this.loanHooks = registerDropIn(pool);
  }

  /**
   * Has `hook` called once for each connection. That is at its next loan to anyone, since what a
   * listener sets must not be undone with a transaction.
   */
  onNewConnection(hook: LoanHook): void {
    this.greet ??= (object) => {
      if (this.seen.has(object)) return undefined;
      this.seen.add(object);
      return hook(object);
    };
    this.loanHooks.add(this.greet);
  }

  /** Throws or rejects if it cannot serve. `text` is the statement that it is for, if known. */
  checkOut(text?: string): Checkout | Promise<Checkout> {
    const scope = currentScope();
    const named = holderIn(scope);
    const request = this.requestIn(scope, named ?? this.nameAfter(text));
    const { pool, key } = request;

    const transaction = transactionIn(scope, pool, key);
    if (transaction?.state === 'committing')
      return this.after(transaction.closed(), () => this.checkOut(text));
    if (transaction) {
      const holding = holdingToJoin(transaction, scope);
      holding.hold();
      return this.open(holding, request, false, transaction);
    }

    const held = joinable(scope, pool, key);
    if (held) return this.takeOrBorrow(held, request, scope);
    const open = (holding: Holding) => {
      const checkout = this.open(holding, request, true);
      if (named === undefined && text === undefined) checkout.nameAfter = this.nameAfter;
      return checkout;
    };
    const borrowed = borrow(request, scope);
    return borrowed instanceof Promise ? this.after(borrowed, open) : open(borrowed);
  }

  /** Resolves once every checkout has been released or reclaimed. The pool stays open. */
  drain(): Promise<void> {
    return new Promise<void>((resolve) => {
      this.onDrained = resolve;
      for (const checkout of this.checkouts) this.watch(checkout);
      this.checkDrained();
    }).then(() => void (this.greet && this.loanHooks.delete(this.greet)));
  }

  private requestIn(scope: Scope, holder: string): LoanRequest {
    const { pool, options } = this;
    const keyOf = () =>
      options.key === undefined ? innermostHolding(scope, pool)?.key : valueOf(options.key);
    return {
      pool,
      key: pool.internals.isKeyed ? pool.checkKey(keyOf()) : undefined,
      holder,
      maxWaitMillis: readOption(
        pool.name,
        'maxWaitMillis',
        valueOf(options.maxWaitMillis),
        waitLimit,
      ),
      priority: valueOf(options.priority) ?? scope.call?.priority,
      group: valueOf(options.group) ?? scope.call?.group,
    };
  }

  private takeOrBorrow(held: Holding, request: LoanRequest, scope: Scope) {
    const connection = shareConnection(held.lease.object, this.dialect, held);
    held.hold();
    if (connection.isFree) {
      connection.take(request);
      return this.open(held, request, false);
    }
    const take = (holding: Holding) => holding === held && connection.take(request);
    return this.after(freeOrOther(held, request, scope, take), (holding) =>
      this.open(holding, request, holding !== held),
    );
  }

  private after<Value>(
    wait: Promise<Value>,
    next: (value: Value) => Checkout | Promise<Checkout>,
  ): Promise<Checkout> {
    this.waiting++;
    return wait.then(
      (value) => {
        this.waiting--;
        return next(value);
      },
      (error: unknown) => {
        this.waiting--;
        this.checkDrained();
        throw error;
      },
    );
  }

  private open(holding: Holding, party: LoanRequest, isOwn: boolean, transaction?: Transaction) {
    shareConnection(holding.lease.object, this.dialect, holding);
    const checkout = new Checkout(holding, party, isOwn, this.forget, transaction);
    this.checkouts.add(checkout);
    if (this.onDrained) this.watch(checkout);
    if (this.checkouts.size >= this.pruneAt) {
      for (const each of this.checkouts) if (each.isOver) this.checkouts.delete(each);
      this.pruneAt = 2 * this.checkouts.size + 64;
    }
    return checkout;
  }

  private readonly forget = (checkout: Checkout): void => {
    this.checkouts.delete(checkout);
    this.checkDrained();
  };

  private watch(checkout: Checkout): void {
    if (checkout.isOver) this.forget(checkout);
    else checkout.holding.lease.onRevoked(() => this.forget(checkout));
  }

  private checkDrained(): void {
    if (this.onDrained && this.waiting === 0 && this.checkouts.size === 0) this.onDrained();
  }
}
