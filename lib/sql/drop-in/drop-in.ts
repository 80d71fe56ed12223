import type { AnyPool } from '../../core/base-generic-object-pool.js';
import { waitLimit } from '../../core/config/base-object-pool.config.js';
import { readOption } from '../../core/config/read-settings.js';
import type { SqlDialect } from '../driver-connection.js';
import { type LoanHook, registerDropIn } from '../drop-in-registry.js';
import { borrow, type Holding, joinable, type LoanRequest } from '../../context/holding.js';
import { freeOrOther, holdingToJoin, transactionIn } from '../joining.js';
import { currentScope, holderIn, innermostHolding, type Scope } from '../../context/scope.js';
import { shareConnection, shareIfSql } from '../sql-handle.js';
import type { Transaction } from '../transaction.js';
import { Checkout } from './checkout.js';
import type { DropInOptions } from './drop-in-options.js';
import { holderNamer } from './holder-name.js';

type Open = (
  holding: Holding,
  request: LoanRequest,
  isOwn: boolean,
  transaction?: Transaction,
) => void;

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
    /** Throws if a connection is not fit for the ORM's settings. */
    private readonly check?: (object: object) => void,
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

  /**
   * Calls `served` or `refused`, at once if it can. Neither may throw. `text` is the one statement
   * that the checkout is for, if that is so.
   */
  checkOut(
    text: string | undefined,
    served: (checkout: Checkout) => void,
    refused: (error: unknown) => void,
  ): void {
    const open: Open = (holding, request, isOwn, transaction) => {
      let checkout: Checkout;
      try {
        this.check?.(holding.lease.object);
        checkout = this.open(holding, request, isOwn, transaction);
      } catch (error) {
        // The pool's objects are not this driver's connections.
        void holding.letGo();
        return refuse(error);
      }
      this.waiting--;
      if (isOwn && request.holder === this.nameAfter(undefined))
        checkout.nameAfter = this.nameAfter;
      served(checkout);
    };
    const refuse = (error: unknown) => {
      this.waiting--;
      this.checkDrained();
      refused(error);
    };
    this.waiting++;
    this.find(text, open, refuse);
  }

  /** Resolves once every checkout has been released or reclaimed. The pool stays open. */
  drain(): Promise<void> {
    return new Promise<void>((resolve) => {
      this.onDrained = resolve;
      for (const checkout of this.checkouts) this.watch(checkout);
      this.checkDrained();
    }).then(() => {
      if (this.greet) this.loanHooks.delete(this.greet);
    });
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
      prepare: shareIfSql,
    };
  }

  /** The running transaction's connection, or else the caller's lease, or else a new one. */
  private find(text: string | undefined, open: Open, refuse: (error: unknown) => void): void {
    const scope = currentScope();
    try {
      const request = this.requestIn(scope, holderIn(scope) ?? this.nameAfter(text));
      const { pool, key } = request;
      const transaction = transactionIn(scope, pool, key);
      if (transaction?.state === 'committing')
        return void transaction.closed().then(() => this.find(text, open, refuse));
      const held = transaction
        ? holdingToJoin(transaction, scope)
        : joinable(scope.holdings, pool, key);
      if (!held)
        return void borrow(request, scope.holdings, (own) => open(own, request, true), refuse);

      const connection = shareConnection(held.lease.object, this.dialect, held);
      held.hold();
      if (transaction) return open(held, request, false, transaction);
      if (connection.isFree) return (connection.take(request), open(held, request, false));
      const take = (holding: Holding) => holding === held && connection.take(request);
      freeOrOther(held, request, scope, take).then(
        (holding) => open(holding, request, holding !== held),
        refuse,
      );
    } catch (error) {
      refuse(error);
    }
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
