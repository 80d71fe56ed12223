import { PoolError } from '../../core/index.js';
import { noop } from '../../core/utils/promises.js';
import type { Statement } from '../driver-connection.js';
import type { Holding } from '../../context/holding.js';
import { inheritedTransaction, type Scope } from '../../context/scope.js';
import { SqlClient } from '../sql-client.js';
import { transactionError } from '../transaction-errors.js';
import type { Transaction } from '../transaction.js';
import { describePlace, type Party } from '../branch-queue.js';

const CLIENT_FROM_OUTSIDE =
  'refuses this statement, because its client or entity manager was obtained outside it and has ' +
  "another connection. Use the ORM's ordinary entry point, or put @Transactional() on the method " +
  'that obtained it';

/** A drop-in pool's use of a connection, from `connect()` to `release()`. */
export class Checkout extends SqlClient {
  isReleased = false;
  /** Names the lease after each statement, if no call or route has named it. */
  nameAfter: ((text: string) => string) | undefined = undefined;

  constructor(
    readonly holding: Holding,
    private readonly party: Party,
    /** Whether the lease was borrowed for it, as against being its caller's. */
    private readonly hasOwnLease: boolean,
    private readonly onReleased: (checkout: Checkout) => void,
    transaction?: Transaction,
  ) {
    super(holding.connection!, 'dropIn', transaction);
    if (transaction) (transaction.root.checkouts ??= new Set()).add(this);
  }

  override submit(statement: Statement, scope?: Scope): void {
    const { lease } = this.holding;
    if (lease.tracksUse && !this.isReleased) lease.recordUse();
    if (this.nameAfter && statement.text && !this.isReleased)
      lease.holder = this.nameAfter(statement.text);
    super.submit(statement, scope);
  }

  /** A connection that is shared is destroyed only once its other users are done with it. */
  release(destroy = false): void {
    if (this.isReleased) return;
    this.isReleased = true;
    if (destroy && this.hasOwnLease) this.connection.close();
    else if (destroy) this.holding.destroyOnReturn();
    const undoing = this.abandon();
    if (undoing) void undoing.catch(noop).then(() => this.giveBack());
    else this.giveBack();
  }

  protected override get isAlone(): boolean {
    return this.hasOwnLease;
  }

  override assertUsable(transaction: Transaction | undefined): void {
    super.assertUsable(transaction);
    if (!this.isReleased) return;
    const message = `${describePlace(this.holding)}: this client has been released to the pool.`;
    throw new PoolError('LEASE_ENDED', this.holding.pool.name, message);
  }

  /** On another connection than its context's transaction, a statement would escape that one's outcome. */
  protected override assertSuits(scope: Scope): void {
    super.assertSuits(scope);
    const around = inheritedTransaction(scope, this.holding.pool, this.holding.key);
    if (around?.origin === 'function' && around.connection !== this.connection && !this.isReleased)
      throw transactionError(around, CLIENT_FROM_OUTSIDE);
  }

  protected override get isGone(): boolean {
    return this.isReleased || this.isOver;
  }

  protected override partyIn(): Party {
    return this.party;
  }

  /** Drizzle never releases a client whose `BEGIN`, or the `SET TRANSACTION` before it, failed. */
  protected override onBeginFailed(): void {
    this.release();
  }

  private giveBack(): void {
    if (this.bound) this.bound.root.checkouts!.delete(this);
    else if (!this.hasOwnLease) this.connection.giveBack();
    void this.holding.letGo();
    this.onReleased(this);
  }
}
