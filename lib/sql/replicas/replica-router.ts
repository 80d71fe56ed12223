import type { AsyncContext } from '../../context/async-context.js';
import { borrow, type LeaseRequest } from '../../context/borrow.js';
import type { SharedLease } from '../../context/shared-lease.js';
import type { AnyPool } from '../../core/base-generic-object-pool.js';
import { PoolError, PoolTimeoutError } from '../../core/index.js';
import { readClock } from '../../core/utils/clock.js';
import { Link, LinkedList } from '../../core/utils/linked-list.js';
import type { LeaseRoute } from '../lease-route.interface.js';
import type { TransactionModes } from '../transaction-modes.interface.js';
import { type LeaseRouter, ReplicaLease } from './replica-lease.js';
import type { FallbackReason, ReadReplicasStatus } from './replica-status.interface.js';
import { ReplicaWatch } from './replica-watch.js';
import { type Replica, UNREACHABLE } from './replica.js';
import type { Replication } from './replication.interface.js';
import { mayWrite, needsPrimary } from './statement-effects.js';

/** When no replica can serve, the first of these that applies to one of them is the reason. */
const CLOSEST_FIRST = ['lagging', 'unknown', 'down'] as const;

/** Rejects only borrows that go on to the primary. */
const WITHDRAWN = new Error('The replica can no longer serve this read');

type Choice = Replica | FallbackReason;

interface Wait {
  readonly replica: Replica;
  withdraw(reason: unknown): void;
}

export interface RoutedRequest extends LeaseRequest {
  /** Declares a read, whatever the context says. */
  readonly replica?: boolean | undefined;
}

/** Decides which of a pool's replicas serves a read, or why the primary must. */
export class ReplicaRouter implements LeaseRouter {
  private replicas: readonly AnyPool[] = [];
  /** Unset before start-up, and if there is no replica to watch. */
  private watch: ReplicaWatch | undefined = undefined;
  /** The borrows that wait for a replica. */
  private readonly waiting = new LinkedList<Wait>();
  private turn = 0;
  private readonly reads = new Map<AnyPool, number>();
  private readonly fallbacks = {
    transaction: 0,
    lease: 0,
    write: 0,
    lagging: 0,
    down: 0,
    unknown: 0,
  };

  /** The primary's leases never move, and only need watching for writes. */
  private readonly primaryRoute: LeaseRoute = {
    beforeUse: () => undefined,
    beforeStatement: () => undefined,
    onSend: ({ context, text }, within) => {
      const history = context.readHistory;
      if (!history || this.hasWritten(context)) return;
      if (within ? !within.readOnly : mayWrite(text, this.replication.syntax))
        history.set(this, 'write');
    },
  };

  constructor(
    private readonly primary: AnyPool,
    readonly replication: Replication,
    private readonly maxLagMillis: number,
  ) {}

  get pools(): readonly AnyPool[] {
    return this.replicas;
  }

  async start(replicas: readonly AnyPool[]): Promise<void> {
    const { primary, replication, maxLagMillis } = this;
    if (replicas.length === 0) return;
    const set = { primary, replicas, replication, maxLagMillis };
    this.replicas = replicas;
    this.watch = new ReplicaWatch(set, (replica) => this.withdrawFrom(replica));
    await this.watch.start();
  }

  async stop(): Promise<void> {
    await this.watch?.stop();
  }

  /** Borrows from a replica for a declared read that one can serve, and otherwise from the primary. */
  borrow<Result>(
    request: RoutedRequest,
    context: AsyncContext,
    begins: TransactionModes | undefined,
    served: (shared: SharedLease) => Result,
    refused: (error: unknown) => Result,
  ): Result | Promise<Result> {
    if (!this.isRead(request, context)) return borrow(request, context.leases, served, refused);
    const fallBack = (reason: FallbackReason) => {
      this.countFallback(reason);
      return borrow(request, context.leases, served, refused);
    };
    const replica = needsPrimary(begins) ? 'transaction' : this.choose(context, request.key);
    if (typeof replica === 'string') return fallBack(replica);

    const { pool } = replica;
    const { key, holder, maxWaitMillis, priority, group, cancellation } = request;
    let wait: Link<Wait> | undefined;
    const onWait = (withdraw: (reason: unknown) => void) => {
      this.waiting.append((wait = new Link({ replica, withdraw })));
      request.onWait?.(withdraw);
    };
    const onLease = (shared: SharedLease) => {
      wait?.leave();
      this.reads.set(pool, (this.reads.get(pool) ?? 0) + 1);
      return served(shared);
    };
    const onError = (error: unknown) => {
      wait?.leave();
      if (isOutage(error)) {
        replica.failed(UNREACHABLE);
        this.withdrawFrom(replica);
      } else if (error !== WITHDRAWN) {
        return refused(error);
      }
      const reason = replica.obstacleAt(readClock())?.state ?? 'down';
      if (!this.hasWritten(context)) context.readHistory?.set(this, reason);
      return fallBack(reason) as Result;
    };
    const own = { pool, key, holder, maxWaitMillis, priority, group, cancellation, onWait };
    return borrow(own, context.leases, onLease, onError, this.primary);
  }

  /** Hears that a caller has been given a lease that was already held. */
  onJoined(
    request: RoutedRequest,
    context: AsyncContext,
    held: SharedLease,
    isTransaction: boolean,
  ) {
    if (held.lender !== this.primary || !this.isRead(request, context)) return;
    this.countFallback(
      isTransaction ? 'transaction' : this.hasWritten(context) ? 'write' : 'lease',
    );
  }

  /** `open` readies a lease that a replica's has moved to. */
  routeOf(shared: SharedLease, open: (successor: SharedLease) => unknown): LeaseRoute {
    return shared.lender === this.primary
      ? this.primaryRoute
      : new ReplicaLease(shared, this, open);
  }

  /** Ends a context's declared reads, as a write would. */
  expectWrite({ replicaReads, readHistory }: AsyncContext): void {
    if (replicaReads?.includes(this.primary.name)) readHistory?.set(this, 'write');
  }

  hasWritten({ readHistory }: AsyncContext): boolean {
    return readHistory?.get(this) === 'write';
  }

  countFallback(reason: FallbackReason): void {
    this.fallbacks[reason]++;
  }

  /** In a keyed pool, `key` narrows the replicas' states. The counts are of the whole pool. */
  status(key?: string): ReadReplicasStatus {
    const statusOf = (pool: AnyPool, index: number) => ({
      ...this.watch!.stateOf(index, key),
      readCount: this.reads.get(pool) ?? 0,
    });
    return {
      maxLagMillis: this.maxLagMillis,
      pools: Object.fromEntries(this.replicas.map((pool, i) => [pool.name, statusOf(pool, i)])),
      fallbackCountByReason: { ...this.fallbacks },
    };
  }

  private isRead({ replica, key }: RoutedRequest, { replicaReads }: AsyncContext): boolean {
    const { name, internals } = this.primary;
    const isDeclared = !!this.watch && !!(replica || replicaReads?.includes(name));
    // What a substitute holds never reaches a replica.
    return isDeclared && !internals.substitute?.covers(key);
  }

  /**
   * A reader leaves its replica only for the primary, since another replica may be further behind. Its
   * history has an entry for each set of replicas that it has used, and one for the whole pool.
   */
  private choose({ readHistory: history }: AsyncContext, key: string | undefined): Choice {
    const replicas = this.watch!.replicasFor(key);
    const earlier = (history?.get(this) ?? (replicas && history?.get(replicas))) as
      Choice | undefined;
    if (typeof earlier === 'string') return earlier;
    const now = readClock();
    const choice = earlier
      ? (earlier.obstacleAt(now)?.state ?? earlier)
      : this.leastBusy(replicas, now);
    if (choice !== earlier) history?.set(replicas ?? this, choice);
    return choice;
  }

  private leastBusy(replicas: readonly Replica[] | undefined, now: number): Choice {
    if (!replicas) return 'unknown';
    let best: Replica | undefined;
    // Each starts the search in turn, so that replicas that are equally busy share the reads.
    this.turn = (this.turn + 1) % replicas.length;
    for (let step = 0; step < replicas.length; step++) {
      const replica = replicas[(this.turn + step) % replicas.length]!;
      if (replica.obstacleAt(now)) continue;
      if (!best || replica.pool.internals.load < best.pool.internals.load) best = replica;
    }
    if (best) return best;
    const states = replicas.map((replica) => replica.obstacleAt(now)?.state);
    return CLOSEST_FIRST.find((state) => states.includes(state))!;
  }

  private withdrawFrom(replica: Replica): void {
    for (let link = this.waiting.first; link;) {
      const { value, next } = link;
      if (value.replica === replica) {
        link.leave();
        value.withdraw(WITHDRAWN);
      }
      link = next;
    }
  }
}

/** A replica that is merely full is none: its overflow would swamp the primary. */
function isOutage(error: unknown): boolean {
  if (error instanceof PoolTimeoutError) return error.reason !== 'exhausted';
  return error instanceof PoolError && error.code === 'POOL_CREATE_FAILED';
}
