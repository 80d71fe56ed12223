import { currentContext } from '../context/async-context.js';
import { borrow, leasesInTheWay } from '../context/borrow.js';
import type { Caller } from '../context/caller.js';
import { joinable, SharedLease } from '../context/shared-lease.js';
import type { AnyPool } from '../core/base-generic-object-pool.js';
import { cancelledError } from '../core/errors/cancelled-error.js';
import type { InternalLease, PoolExtension } from '../core/interfaces/pool-internals.interface.js';
import { noop } from '../core/utils/promises.js';
import type { MakeCancelled } from './cancel/statement-cancel.js';
import { fakeDialect } from './fake-dialect.js';
import { HandleClient } from './legacy/handle-client.js';
import type { LeaseRoute } from './lease-route.interface.js';
import { replicationOf } from './replicas/check-replicas.js';
import { ReplicaRouter, type RoutedRequest } from './replicas/replica-router.js';
import type { SqlClient } from './sql-client.js';
import { SqlConnection, type SqlDialect } from './sql-connection.js';
import { StatementQueue } from './statement-queue.js';
import type { SqlContext } from './transaction-context.js';
import { type Conduct, TransactionManager } from './transaction-manager.js';
import type { Propagation, TransactionModes } from './transaction-modes.interface.js';
import type { Transaction } from './transaction.js';

/** Readies a connection for a drop-in pool's `connect` listeners. It is called at every borrow. */
export type ConnectHook = (object: object) => Promise<unknown> | undefined;

/** What a call or a drop-in pool asks of a data source. */
export interface ConnectionRequest extends RoutedRequest {
  /** Who waits for the caller's own lease, and for how long. */
  readonly caller: Caller;
  readonly propagation: Propagation;
  /** Those of the transaction that it would begin. */
  readonly modes?: TransactionModes | undefined;
  /**
   * What it needs of its caller's lease, outside a transaction: to check it out, as a drop-in's client
   * does, to share it while it has no transaction, to share it whatever it has, or nothing at all.
   */
  readonly sharing: 'checkout' | 'whenClear' | 'always' | 'never';
  /** The driver that it expects. Default: the factory's. */
  readonly dialect?: SqlDialect;
}

/** The connection that a caller has got. The caller has one hold on `shared`. */
export interface Acquisition {
  readonly shared: SharedLease;
  readonly conduct: Conduct;
  /** The transaction that the caller is to join. */
  readonly transaction: Transaction | undefined;
  /** Whether the lease was borrowed for it, as against being its caller's. */
  readonly isBorrowed: boolean;
  /** Whether it has the connection checked out, and so must check it in. */
  readonly isCheckedOut: boolean;
  /** The caller's lease, if that was too busy to share. */
  readonly replaces: StatementQueue | undefined;
}

/** Rejects only borrows that nobody awaits any more. */
const WITHDRAWN = new Error("The caller's own lease fell free first");

/** What an SQL pool has beyond its engine: its transactions, and which connection a caller gets. */
export class DataSource implements PoolExtension<object> {
  /** Leads from an object that `pool.use()` gave out back to its pool. */
  private static readonly byObject = new WeakMap<object, DataSource>();
  readonly transactions = new TransactionManager();
  /** Unset if the pool's factory is an app's own, and only a drop-in makes it an SQL pool. */
  readonly dialect: SqlDialect | undefined;
  private readonly connectHooks = new Set<ConnectHook>();
  private dropIns = 0;
  private replicaRouter: ReplicaRouter | undefined = undefined;

  private constructor(readonly pool: AnyPool) {
    this.dialect = pool.internals.factory.dialect as SqlDialect | undefined;
    pool.internals.extend(this);
  }

  /** The pool's data source, which is made if it has none. */
  static of(pool: AnyPool): DataSource {
    return (pool.internals.extension as DataSource | undefined) ?? new DataSource(pool);
  }

  /** Gives nothing for a pool that is not for SQL. */
  static find(pool: AnyPool): DataSource | undefined {
    const { extension, factory } = pool.internals;
    return extension || factory.dialect ? DataSource.of(pool) : undefined;
  }

  /** Lets calls and drop-ins share the lease of an object that was borrowed from the pool itself. */
  static adopt(object: object): SharedLease | undefined {
    const pool = DataSource.byObject.get(object)?.pool;
    const lease = pool?.internals.leases().find((each) => each.object === object);
    return lease && new SharedLease(pool!, lease.describe(0, false).key, lease);
  }

  get hasDropIn(): boolean {
    return this.dropIns > 0;
  }

  /** Unset unless the pool has `readReplicas`. */
  get router(): ReplicaRouter | undefined {
    return this.replicaRouter;
  }

  /** Says that the pool has replicas, which the app may not have made yet. */
  expectReplicas(maxLagMillis: number): void {
    const replication = replicationOf(this.pool);
    if (replication) this.replicaRouter = new ReplicaRouter(this.pool, replication, maxLagMillis);
  }

  /** Resolves once their lag has been checked. A test's fakes among them get no reads. */
  async useReplicas(pools: readonly AnyPool[]): Promise<void> {
    const { router } = this;
    if (!router) return;
    const replicas = pools.filter(replicationOf);
    for (const replica of replicas) {
      const source = DataSource.of(replica);
      source.addConnectHook((object) => router.replication.useAsReplica(object));
      source.addConnectHook((object) => this.runHooks(object));
    }
    await router.start(replicas);
  }

  /** The pools whose connections its callers get: its own, and its replicas. */
  get lenders(): AnyPool[] {
    return [this.pool, ...(this.router?.pools ?? [])];
  }

  addDropIn(): void {
    this.dropIns++;
  }

  /** Returns the way to remove the hook. */
  addConnectHook(hook: ConnectHook): () => void {
    this.connectHooks.add(hook);
    return () => void this.connectHooks.delete(hook);
  }

  prepare(object: object): Promise<unknown> | undefined {
    if (!DataSource.byObject.has(object)) DataSource.byObject.set(object, this);
    if (this.connectHooks.size === 0) return undefined;
    const setUp = SqlConnection.find(object)?.setUp;
    return setUp ? setUp.record(() => this.runHooks(object)) : this.runHooks(object);
  }

  /** The statements of a plain lease go straight to the driver, unless they may have to be cancelled. */
  onPlainLease(lease: InternalLease<object>, key: string | undefined): void {
    const { pool, dialect } = this;
    if (currentContext().cancellation?.current && dialect && dialect !== fakeDialect)
      this.queueOf(new SharedLease(pool, key, lease), dialect);
  }

  /** Stops the statement that a lease is running, for an operator. Returns `false` if it cannot. */
  cancelStatement({ object, holder }: InternalLease<object>): boolean {
    const cancelled = { cause: 'operator', holder } as const;
    return cancelRunningOn(object, (text) => {
      this.pool.internals.reportCancel(cancelled);
      return cancelledError(this.pool.name, cancelled, text);
    });
  }

  /**
   * Gives a caller the connection of its transaction, or else its caller's lease, or else a new one.
   * It calls `served` or `refused`, at once if it can, and returns what that returns.
   */
  acquire<Result>(
    request: ConnectionRequest,
    context: SqlContext,
    served: (acquisition: Acquisition) => Result,
    refused: (error: unknown) => Result,
  ): Result | Promise<Result> {
    const { transactions } = this;
    const { propagation, sharing } = request;
    let conduct: Conduct;
    let transaction: Transaction | undefined;
    let held: SharedLease | undefined;
    try {
      if (request.cancellation?.isCancelled) throw request.cancellation.errorFor(this.pool);
      const around = sharing === 'never' ? undefined : transactions.current(context, request);
      // Whether the caller may run on its own is not known until that commit has ended.
      if (around?.isCommitting && propagation !== 'requiresNew')
        return around.closed().then(() => this.acquire(request, context, served, refused));
      conduct = transactions.conductOf(propagation, around, request);
      if (conduct.joins) {
        transaction = around!;
        transaction.assertUsable();
        transactions.admit(transaction, context);
        held = transaction.queue.shared;
      } else if (!conduct.isApart && sharing !== 'never') {
        held = joinable(context.leases, request);
      }
    } catch (error) {
      return refused(error);
    }

    const needsCheckout = !transaction && (conduct.begins || sharing === 'checkout');
    const queue = held && StatementQueue.of(held);
    const begins =
      this.router && conduct.begins ? transactions.modesFor(request.modes!) : undefined;
    const moving = transaction ? undefined : queue?.route?.beforeUse(context, begins);
    if (moving) return moving.then(() => this.acquire(request, context, served, refused), refused);
    const serve = (shared: SharedLease) => {
      try {
        const own = this.queueFor(shared, request, needsCheckout);
        if (needsCheckout) own!.checkOut(request.caller);
      } catch (error) {
        // The pool's objects are not this driver's connections.
        void shared.letGo();
        return refused(error);
      }
      const isBorrowed = shared !== held;
      if (!isBorrowed) this.router?.onJoined(request, context, shared, !!transaction);
      const replaces = isBorrowed ? queue : undefined;
      const isCheckedOut = needsCheckout;
      return served({ shared, conduct, transaction, isBorrowed, isCheckedOut, replaces });
    };
    if (!held) return this.borrow(request, context, begins, serve, refused);
    held.hold();
    const isBusy = needsCheckout
      ? queue?.isFree === false
      : !transaction && sharing === 'whenClear' && !!queue?.innermost;
    if (!isBusy) return serve(held);
    return this.freeOrOther(queue!, request, context, begins, needsCheckout).then(serve, refused);
  }

  /** Begins to order the statements of a lease, unless that has been done. */
  queueOf(shared: SharedLease, dialect: SqlDialect): StatementQueue {
    return (
      StatementQueue.of(shared) ??
      openQueue(
        shared.lease.object,
        dialect,
        shared,
        this.transactions,
        this.router?.routeOf(shared, (successor) => this.queueOf(successor, dialect)),
      )
    );
  }

  private borrow<Result>(
    request: RoutedRequest,
    context: SqlContext,
    begins: TransactionModes | undefined,
    served: (shared: SharedLease) => Result,
    refused: (error: unknown) => Result,
  ): Result | Promise<Result> {
    return this.router
      ? this.router.borrow(request, context, begins, served, refused)
      : borrow(request, context.leases, served, refused);
  }

  private runHooks(object: object): Promise<unknown> | undefined {
    let pending: Promise<unknown> | undefined;
    for (const hook of this.connectHooks) {
      const work = hook(object);
      if (work) pending = Promise.all([pending, work]);
    }
    return pending;
  }

  private queueFor(shared: SharedLease, request: ConnectionRequest, isNeeded: boolean) {
    const dialect = request.dialect ?? this.dialect;
    // Behind a test's factory there may be a real client, which transaction() must find untouched.
    if (!dialect || (dialect === fakeDialect && !isNeeded)) return undefined;
    return this.queueOf(shared, dialect);
  }

  /**
   * Waits for the caller's busy lease to fall free or for another, whichever comes first, so that a
   * full pool cannot deadlock on its own nested calls. It takes over the hold on the busy one.
   */
  private freeOrOther(
    busy: StatementQueue,
    request: ConnectionRequest,
    context: SqlContext,
    begins: TransactionModes | undefined,
    needsCheckout: boolean,
  ): Promise<SharedLease> {
    const { caller, cancellation } = request;
    const held = busy.shared!;
    return new Promise((resolve, reject) => {
      let isSettled = false;
      let withdrawBorrow: (reason: unknown) => void = noop;
      const settle = (shared: SharedLease | undefined, error?: unknown) => {
        if (isSettled) return void shared?.letGo();
        isSettled = true;
        link?.leave();
        // Until the caller's code goes on, nobody else may take it.
        if (shared === held && needsCheckout) busy.checkOut(caller);
        withdrawBorrow(WITHDRAWN);
        if (shared !== held) void held.letGo();
        if (shared) resolve(shared);
        else reject(error);
      };
      const link = cancellation?.onCancel(() => {
        withdraw();
        settle(undefined, cancellation.errorFor(this.pool));
      });
      const withdraw = busy.whenFree({
        caller,
        start: () => settle(held),
        refuse: (error) => settle(undefined, error),
      });
      if (leasesInTheWay(request, context.leases)) return;
      const { pool, key, holder, maxWaitMillis, priority, group, replica } = request;
      const onWait = (given: (reason: unknown) => void) => (withdrawBorrow = given);
      const other = { pool, key, holder, maxWaitMillis, priority, group, replica, onWait };
      // If the pool refuses, the wait for the caller's own lease goes on.
      void this.borrow(other, context, begins, (shared) => (withdraw(), settle(shared)), noop);
    });
  }
}

/** Stops the statement that a lent object is running, and no other. Returns `false` if it cannot. */
export function cancelRunningOn(object: object, makeError: MakeCancelled): boolean {
  const client = SqlConnection.find(object)?.sink as SqlClient | undefined;
  return !!client?.queue.cancelRunning(makeError);
}

/** Diverts the statements of a driver's connection to a new queue, as those of a handle. */
export function openQueue(
  object: object,
  dialect: SqlDialect,
  shared: SharedLease | undefined,
  manager: TransactionManager,
  route?: LeaseRoute,
): StatementQueue {
  const queue = new StatementQueue(dialect.connectionOf(object), shared, route);
  queue.connection.divertTo(new HandleClient(queue, manager));
  return queue;
}
