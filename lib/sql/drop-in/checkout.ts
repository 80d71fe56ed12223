import { type Caller, describePoolKey } from '../../context/caller.js';
import type { SharedLease } from '../../context/shared-lease.js';
import { PoolError } from '../../core/index.js';
import type { Acquisition } from '../data-source.js';
import { type Control, leavesOpen } from '../parse-controls.js';
import type { ServerDefinition } from '../server-transaction.js';
import { SqlClient } from '../sql-client.js';
import { StatementQueue, type Submission } from '../statement-queue.js';
import type { Statement } from '../statement.js';
import type { SqlContext } from '../transaction-context.js';
import { transactionError } from '../transaction-errors.js';
import type { TransactionManager } from '../transaction-manager.js';
import {
  LocalTransaction,
  Participation,
  type TransactionStrategy,
} from '../transaction-strategy.js';
import { Transaction } from '../transaction.js';
import { JoinedTransaction } from './joined-transaction.js';

const CLIENT_FROM_OUTSIDE =
  'refuses this statement, because its client or entity manager was obtained outside it and has ' +
  "another connection. Use the ORM's ordinary entry point, or put @Transactional() on the method " +
  'that obtained it';

export interface CheckoutTerms {
  readonly caller: Caller;
  /** Whether it is for one `pool.query()`, and goes back straight after. */
  readonly isSingleUse: boolean;
  /** Names the lease after each statement, if no call or route has named it. */
  readonly nameAfter: ((text: string) => string) | undefined;
  onReleased(checkout: Checkout): void;
}

/** A drop-in pool's use of a connection, from `connect()` to `release()`. */
export class Checkout extends SqlClient {
  readonly shared: SharedLease;
  private isReleased = false;
  /** Its latest `BEGIN` inside another's transaction. */
  private joined: JoinedTransaction | undefined = undefined;

  constructor(
    private readonly acquisition: Acquisition,
    manager: TransactionManager,
    private readonly terms: CheckoutTerms,
  ) {
    super(StatementQueue.of(acquisition.shared)!, manager, acquisition.transaction);
    this.shared = acquisition.shared;
    this.bound?.addClient(this);
  }

  override submit(statement: Statement): void {
    const { lease } = this.shared;
    const { nameAfter } = this.terms;
    if (lease.tracksUse && !this.isReleased) lease.recordUse();
    if (nameAfter && statement.text && !this.isReleased) lease.rename(nameAfter(statement.text));
    if (this.joined) this.joined.inTurn(statement, () => super.submit(statement));
    else super.submit(statement);
  }

  /** A connection that is shared is destroyed only once its other users are done with it. */
  release(destroy = false): void {
    if (this.isReleased) return;
    this.isReleased = true;
    if (destroy && this.acquisition.isBorrowed) this.queue.close();
    else if (destroy) this.shared.destroyOnReturn();
    const undoing = this.abandon();
    if (undoing) void undoing.then(() => this.giveBack());
    else this.giveBack();
  }

  override assertUsable(transaction: Transaction | undefined): void {
    super.assertUsable(transaction);
    if (!this.isReleased) return;
    const message = `${describePoolKey(this.shared)}: this client has been released to the pool.`;
    throw new PoolError('LEASE_ENDED', this.shared.pool.name, message);
  }

  protected strategyFor(
    definition: ServerDefinition,
    outer: Transaction | undefined,
  ): TransactionStrategy | undefined {
    const { caller } = this.terms;
    if (!outer) {
      const own = { ...definition, isManaged: false };
      return new LocalTransaction(new Transaction(this.queue, undefined, caller, own));
    }
    // A second BEGIN in its own transaction means what it means to the server.
    if (this.owns(outer)) return undefined;
    if (this.joined?.isActive) return new Participation(outer, definition, caller);
    return (this.joined = new JoinedTransaction(outer, definition, caller));
  }

  /** One that was checked out beside a transaction stays out of it. */
  protected override transactionFor(context: SqlContext): Transaction | undefined {
    return this.bound ? super.transactionFor(context) : this.given?.current;
  }

  protected override assertSuits(statement: Statement): void {
    const { shared } = this;
    super.assertSuits(statement);
    if (this.terms.isSingleUse && leavesOpen(statement.controls)) {
      const message =
        `${describePoolKey(shared)}: the pool's query() cannot begin a transaction, since each call ` +
        'may get another connection. Check a client out for it, or use @Transactional().';
      throw new PoolError('TRANSACTION_ABORTED', shared.pool.name, message);
    }
    // On another connection than its context's transaction, a statement would escape that one's outcome.
    const around = this.manager.current(statement.context, shared);
    if (around?.isManaged && around.queue !== this.queue && !this.isReleased)
      throw transactionError(around, CLIENT_FROM_OUTSIDE);
  }

  protected override callerIn(): Caller {
    return this.terms.caller;
  }

  protected override submissionOf(statement: Statement): Submission {
    const settings = this.joined?.isActive ? this.joined.settingsOf(statement) : undefined;
    return { statement, caller: this.terms.caller, client: this, settings };
  }

  /** With a lease to itself, its SQL can harm nobody else. */
  protected override sendScript(
    statement: Statement,
    controls: readonly Control[],
    transaction: Transaction | undefined,
  ): void {
    if (this.acquisition.isBorrowed) this.send(statement, transaction);
    else super.sendScript(statement, controls, transaction);
  }

  protected override isTidying(transaction: Transaction | undefined): boolean {
    return this.isReleased || super.isTidying(transaction);
  }

  protected override setModes(control: Control, transaction: Transaction) {
    return this.owns(transaction) ? undefined : transaction.assertGives(control, this.terms.caller);
  }

  /** Drizzle never releases a client whose `BEGIN`, or the `SET TRANSACTION` before it, failed. */
  protected override onBeginFailed(): void {
    if (!this.terms.isSingleUse) this.release();
  }

  private giveBack(): void {
    this.bound?.removeClient(this);
    if (this.acquisition.isCheckedOut) this.home.checkIn();
    void this.shared.letGo();
    this.terms.onReleased(this);
  }
}
