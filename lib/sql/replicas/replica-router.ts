import type { AnyPool } from '../../core/base-generic-object-pool.js';
import { PoolError, PoolTimeoutError } from '../../core/index.js';
import type {
  InternalBorrowOptions,
  InternalLease,
} from '../../core/interfaces/pool-internals.interface.js';
import { readClock } from '../../core/utils/clock.js';
import { replicationOf } from './check-replicas.js';
import { mayWrite } from './may-write.js';
import type { FallbackReason, ReadReplicasStatus } from './replica-status.interface.js';
import { ReplicaWatch } from './replica-watch.js';
import { type Replica, UNREACHABLE } from './replica.js';

/** When no replica can serve, the first of these that applies to one of them is the reason. */
const CLOSEST_FIRST = ['lagging', 'unknown', 'down'] as const;

/** Rejects only borrows that go on to the primary. */
const WITHDRAWN = new Error('The replica can no longer serve this read');

/** A request, or a call tree that has none. Only its identity counts. */
export type Reader = object;

type Choice = Replica | FallbackReason;

export interface ReplicaLoan {
  readonly pool: AnyPool;
  readonly lease: InternalLease<object>;
}

/** Decides which of a pool's replicas serves a read, or why the primary must. */
export class ReplicaRouter {
  private replicas: readonly AnyPool[] = [];
  /** Unset before start-up, and if there is no replica to watch. */
  private watch: ReplicaWatch | undefined = undefined;
  private readonly writers = new WeakSet<Reader>();
  /** Where each reader has read so far, by key. */
  private readonly choices = new WeakMap<Reader, Map<string | undefined, Choice>>();
  /** The borrows that wait for a replica, each with the way to withdraw it. */
  private readonly waiting = new Map<(reason: unknown) => void, Replica>();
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

  constructor(
    private readonly primary: AnyPool,
    private readonly maxLagMillis: number,
  ) {}

  async start(replicas: readonly AnyPool[]): Promise<void> {
    const { primary, maxLagMillis } = this;
    const replication = replicationOf(primary);
    this.replicas = replicas.filter((pool) => replication && replicationOf(pool));
    if (!replication || this.replicas.length === 0) return;
    const set = { primary, replicas: this.replicas, replication, maxLagMillis };
    this.watch = new ReplicaWatch(set, (replica) => this.withdrawFrom(replica));
    await this.watch.start();
  }

  async stop(): Promise<void> {
    await this.watch?.stop();
  }

  /** The replica that is to serve this reader's next borrow. Without one, the primary does. */
  route(reader: Reader | undefined, key: string | undefined): Replica | undefined {
    if (!this.watch) return undefined;
    const choice = this.hasWritten(reader) ? 'write' : this.choose(reader, key, readClock());
    if (typeof choice !== 'string') return choice;
    this.countFallback(choice);
    return undefined;
  }

  /** Gives nothing if the replica turns out to be unfit, and the read is then to be routed again. */
  borrow(replica: Replica, key: string | undefined, options: InternalBorrowOptions) {
    const { pool } = replica;
    let withdraw: ((reason: unknown) => void) | undefined;
    const onWait = (given: (reason: unknown) => void) => {
      this.waiting.set((withdraw = given), replica);
      options.onWait?.(given);
    };
    const served = (lease: InternalLease<object>) => {
      this.reads.set(pool, (this.reads.get(pool) ?? 0) + 1);
      return lease;
    };
    const lease = pool.internals.borrow(key, { ...options, onWait });
    if (!(lease instanceof Promise)) return served(lease);
    return lease
      .finally(() => this.waiting.delete(withdraw!))
      .then(served, (error: unknown) => {
        if (isOutage(error)) replica.failed(UNREACHABLE);
        else if (error !== WITHDRAWN) throw error;
        this.withdrawFrom(replica);
        return undefined;
      });
  }

  /** Hears of each statement that is sent to the primary. */
  noteStatement(reader: Reader | undefined, text: string | undefined): void {
    if (reader && !this.writers.has(reader) && mayWrite(text)) this.writers.add(reader);
  }

  hasWritten(reader: Reader | undefined): boolean {
    return !!reader && this.writers.has(reader);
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

  /** A reader leaves its replica only for the primary, since another replica may be further behind. */
  private choose(reader: Reader | undefined, key: string | undefined, now: number): Choice {
    let choices = reader && this.choices.get(reader);
    const earlier = choices?.get(key);
    if (typeof earlier === 'string') return earlier;
    const choice = earlier ? (earlier.obstacleAt(now)?.state ?? earlier) : this.leastBusy(key, now);
    if (reader && choice !== earlier) {
      if (!choices) this.choices.set(reader, (choices = new Map()));
      choices.set(key, choice);
    }
    return choice;
  }

  private leastBusy(key: string | undefined, now: number): Choice {
    const replicas = this.watch!.replicasFor(key, now);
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
    for (const [withdraw, awaited] of this.waiting) if (awaited === replica) withdraw(WITHDRAWN);
  }
}

/** A replica that is merely full is none: its overflow would swamp the primary. */
function isOutage(error: unknown): boolean {
  if (error instanceof PoolTimeoutError) return error.reason !== 'exhausted';
  return error instanceof PoolError && error.code === 'POOL_CREATE_FAILED';
}
