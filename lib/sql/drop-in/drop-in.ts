import {
  type AsyncContext,
  currentContext,
  holderIn,
  innermostLease,
} from '../../context/async-context.js';
import { leaseOf } from '../../context/shared-lease.js';
import type { AnyPool } from '../../core/base-generic-object-pool.js';
import { waitLimit } from '../../core/config/base-object-pool.config.js';
import { readOption } from '../../core/config/read-settings.js';
import { discardIfCleanUp } from '../cancel/statement-cancel.js';
import {
  type Acquisition,
  type ConnectHook,
  type ConnectionRequest,
  DataSource,
} from '../data-source.js';
import type { SqlDialect } from '../sql-connection.js';
import { Checkout } from './checkout.js';
import type { DropInOptions } from './drop-in-options.js';
import { holderNamer } from './holder-name.js';

const valueOf = <Value>(option: Value | (() => Value)): Value =>
  typeof option === 'function' ? (option as () => Value)() : option;

/** What the drop-in pools of all drivers share: their options, and who has a client checked out. */
export class DropIn {
  private readonly source: DataSource;
  private readonly nameAfter: ReturnType<typeof holderNamer>;
  private readonly checkouts = new Set<Checkout>();
  /** The size at which to forget the checkouts that were reclaimed and never released. */
  private pruneAt = 64;
  private waiting = 0;
  private onDrained: (() => void) | undefined = undefined;
  /** The way to remove each of its hooks. */
  private readonly hooks = new Map<ConnectHook, () => void>();

  constructor(
    readonly pool: AnyPool,
    private readonly dialect: SqlDialect,
    private readonly options: DropInOptions,
    /** The function that made it, which names its leases when nothing else does. */
    maker: string,
    /** Throws if a connection is not fit for the ORM's settings. */
    private readonly check?: (object: object, isReplica: boolean) => void,
  ) {
    this.nameAfter = holderNamer(maker);
    this.source = DataSource.of(pool);
    this.source.addDropIn();
  }

  /**
   * Has `hook` called once for each connection. That is at its next borrow by anyone, since what a
   * listener sets must not be undone with a transaction.
   */
  onNewConnection(hook: ConnectHook): void {
    this.addHook(hook, []);
  }

  /** The same for a hook that sends nothing, which is called at once for those that are open. */
  onEveryConnection(hook: (object: object) => undefined): void {
    this.addHook(hook, this.pool.internals.objects());
  }

  /**
   * Calls `served` or `refused`, at once if it can. Neither may throw. `single` is the one statement
   * that the checkout is for, if that is so.
   */
  checkOut(
    single: { readonly text: string | undefined } | undefined,
    served: (checkout: Checkout) => void,
    refused: (error: unknown) => void,
  ): void {
    const context = currentContext();
    const holder = holderIn(context);
    let request: ConnectionRequest;
    try {
      request = this.requestIn(context, holder ?? this.nameAfter(single?.text));
    } catch (error) {
      return refused(error);
    }
    const open = (acquisition: Acquisition) => {
      const isUnnamed = acquisition.isBorrowed && holder === undefined && !single?.text;
      const checkout = new Checkout(acquisition, this.source.transactions, {
        caller: request.caller,
        isSingleUse: single !== undefined,
        nameAfter: isUnnamed ? this.nameAfter : undefined,
        onReleased: this.forget,
      });
      try {
        const { lease, lender } = acquisition.shared;
        this.check?.(lease.object, lender !== this.pool);
      } catch (error) {
        checkout.release();
        return refuse(error);
      }
      this.waiting--;
      this.remember(checkout);
      served(checkout);
    };
    const refuse = (error: unknown) => {
      if (request.cancellation?.isCancelled)
        discardIfCleanUp(single?.text, leaseOf(context.leases, request));
      this.waiting--;
      this.checkDrained();
      refused(error);
    };
    this.waiting++;
    void this.source.acquire(request, context, open, refuse);
  }

  /** Resolves once every checkout has been released or reclaimed. The pool stays open. */
  drain(): Promise<void> {
    return new Promise<void>((resolve) => {
      this.onDrained = resolve;
      for (const checkout of this.checkouts) this.watch(checkout);
      this.checkDrained();
    }).then(() => this.hooks.forEach((remove) => remove()));
  }

  private addHook(hook: ConnectHook, open: object[]): void {
    if (this.hooks.has(hook)) return;
    const seen = new WeakSet(open);
    const once: ConnectHook = (object) => {
      if (seen.has(object)) return undefined;
      seen.add(object);
      return hook(object);
    };
    this.hooks.set(hook, this.source.addConnectHook(once));
    for (const object of open) void hook(object);
  }

  private requestIn(context: AsyncContext, holder: string): ConnectionRequest {
    const { pool, options, dialect } = this;
    const { call } = context;
    const keyOf = () =>
      options.key === undefined ? innermostLease(context, pool)?.key : valueOf(options.key);
    const given = valueOf(options.maxWaitMillis);
    const maxWaitMillis = readOption(pool.name, 'maxWaitMillis', given, waitLimit);
    return {
      pool,
      key: pool.internals.isKeyed ? pool.checkKey(keyOf()) : undefined,
      holder,
      maxWaitMillis,
      priority: valueOf(options.priority) ?? call?.priority,
      group: valueOf(options.group) ?? call?.group,
      caller: { holder, maxWaitMillis: maxWaitMillis ?? call?.maxWaitMillis },
      propagation: 'supports',
      sharing: 'checkout',
      dialect,
      replica: options.replica === true,
      cancellation: context.cancellation,
    };
  }

  private remember(checkout: Checkout): void {
    this.checkouts.add(checkout);
    if (this.onDrained) this.watch(checkout);
    if (this.checkouts.size < this.pruneAt) return;
    for (const each of this.checkouts) if (each.isOver) this.checkouts.delete(each);
    this.pruneAt = 2 * this.checkouts.size + 64;
  }

  private readonly forget = (checkout: Checkout): void => {
    this.checkouts.delete(checkout);
    this.checkDrained();
  };

  private watch(checkout: Checkout): void {
    if (checkout.isOver) this.forget(checkout);
    else checkout.shared.lease.onRevoked(() => this.forget(checkout));
  }

  private checkDrained(): void {
    if (this.onDrained && this.waiting === 0 && this.checkouts.size === 0) this.onDrained();
  }
}
