import { type AsyncContext, callerIn } from '../../context/async-context.js';
import { borrow } from '../../context/borrow.js';
import { describePoolKey } from '../../context/caller.js';
import type { SharedLease } from '../../context/shared-lease.js';
import { PoolError } from '../../core/index.js';
import { quote } from '../../core/utils/text.js';
import type { LeaseRoute } from '../lease-route.interface.js';
import type { Statement } from '../statement.js';
import type { TransactionModes } from '../transaction-modes.interface.js';
import type { FallbackReason } from './replica-status.interface.js';
import type { Replication } from './replication.interface.js';
import { mayChangeSession, needsPrimary } from './statement-effects.js';

const WROTE =
  'refused a write. It was sent there by @UseReplica(), PoolService.onReplica() or a drop-in that ' +
  'reads from replicas. Write outside those, or in a transaction that is not read-only';
const CANNOT_MOVE =
  'cannot serve this work, which must write or read a write, and the settings of its session cannot ' +
  'follow it to the primary. Take @UseReplica() off the call';

/** What a replica's lease needs of its router. */
export interface LeaseRouter {
  readonly replication: Replication;
  hasWritten(context: AsyncContext): boolean;
  countFallback(reason: FallbackReason): void;
}

/**
 * A replica's lease. An ORM checks a client out before it says that it begins a transaction, and a
 * handle outlives a write. So the lease can move: it borrows from the primary, and all its later work
 * goes there.
 */
export class ReplicaLease implements LeaseRoute {
  private moving: Promise<unknown> | undefined = undefined;
  private hasOwnSession = false;

  constructor(
    private readonly shared: SharedLease,
    private readonly router: LeaseRouter,
    /** Readies the primary's lease for statements. */
    private readonly open: (successor: SharedLease) => unknown,
  ) {}

  beforeUse(context: AsyncContext, begins: TransactionModes | undefined) {
    if (this.moving) return this.moving;
    if (needsPrimary(begins)) return this.move('transaction', context);
    return this.router.hasWritten(context) ? this.move('write', context) : undefined;
  }

  beforeStatement({ context, controls }: Statement) {
    const first = controls?.find(({ kind }) => kind === 'begin' || kind === 'setModes');
    // MySQL's SET TRANSACTION must be on the connection of the BEGIN, whose modes are not known yet.
    return this.beforeUse(context, first?.kind === 'setModes' ? {} : first);
  }

  onSend(statement: Statement, within: TransactionModes | undefined): void {
    const { replication } = this.router;
    if (!within && statement.text && mayChangeSession(statement.text, replication.syntax))
      this.hasOwnSession = true;
    statement.explainErrors(this);
  }

  explain(error: unknown): unknown {
    return this.router.replication.isWriteRefusal(error) ? this.refusal(WROTE, error) : error;
  }

  private move(reason: FallbackReason, context: AsyncContext): Promise<unknown> {
    const { shared } = this;
    const { pool, key, lease } = shared;
    const moving = new Promise<SharedLease>((resolve, reject) => {
      lease.assertOpen();
      if (this.hasOwnSession || !shared.hasSession()) throw this.refusal(CANNOT_MOVE);
      const { holder = lease.holder!, maxWaitMillis } = callerIn(context);
      const { priority, group } = context.call ?? {};
      const request = {
        pool,
        key,
        holder,
        maxWaitMillis,
        priority,
        group,
        cancellation: context.cancellation,
      };
      void borrow(request, context.leases, resolve, reject);
    });
    // This runs just before those who wait for the move, so no later statement can overtake theirs.
    const ended = moving.then(
      (successor) => {
        shared.moveTo(successor);
        this.open(successor);
        this.router.countFallback(reason);
      },
      () => (this.moving = undefined),
    );
    shared.holdUntil(ended);
    return (this.moving = moving);
  }

  private refusal(problem: string, cause?: unknown): PoolError {
    const { shared } = this;
    const message = `${describePoolKey(shared)}: the replica ${quote(shared.lender.name)} ${problem}.`;
    return new PoolError('REPLICA_READ_ONLY', shared.pool.name, message, { cause });
  }
}
