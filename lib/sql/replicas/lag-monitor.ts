import type { AnyPool } from '../../core/base-generic-object-pool.js';
import { detached, startTimer } from '../../core/utils/detached.js';
import { type Obstacle, Replica, unknownLag, UNREACHABLE } from './replica.js';
import type { Replication } from './replication.interface.js';
import { NoAnswerError, ServerProbe } from './server-probe.js';

const MAX_INTERVAL_MILLIS = 500;
/** A replica that keeps up is known to within two intervals, which must be well inside the limit. */
const CHECKS_PER_LIMIT = 5;

const NO_LOG = unknownLag('The primary keeps no binary log');
const PRIMARY_UNREACHABLE = unknownLag('The primary cannot be reached');

/** A primary and its replicas. */
export interface ReplicaSet {
  readonly primary: AnyPool;
  readonly replicas: readonly AnyPool[];
  readonly replication: Replication;
  readonly maxLagMillis: number;
}

export interface LagListener {
  /** A check failed. `pool` is the primary's or a replica's. */
  checkFailed(pool: AnyPool, error: unknown): void;
  replicaChecked(replica: Replica): void;
  /** Neither its connection nor a new one got an answer, so what was sent to it may never end. */
  replicaSilent(replica: Replica): void;
}

interface Watched {
  readonly replica: Replica;
  readonly probe: ServerProbe;
  server: string | undefined;
  /** The checks in a row that got no answer. */
  silences: number;
}

/** Asks the primary where it is, and then each replica, in the background. */
export class LagMonitor {
  readonly replicas: readonly Replica[];
  private readonly primary: ServerProbe;
  private primaryServer: string | undefined = undefined;
  private readonly watched: readonly Watched[];
  private timer: NodeJS.Timeout | undefined = undefined;
  private isStopped = false;

  constructor(
    private readonly set: ReplicaSet,
    private key: string | undefined,
    private readonly listener: LagListener,
  ) {
    this.primary = new ServerProbe(set.primary, set.replication);
    this.replicas = set.replicas.map((pool) => new Replica(pool, set.maxLagMillis));
    this.watched = this.replicas.map((replica) => ({
      replica,
      probe: new ServerProbe(replica.pool, set.replication),
      server: undefined,
      silences: 0,
    }));
  }

  /** Names the servers that last answered. */
  get servers(): string {
    return JSON.stringify([this.primaryServer, ...this.watched.map(({ server }) => server)]);
  }

  get hasReachedPrimary(): boolean {
    return this.primaryServer !== undefined;
  }

  /** Resolves after the first check of every server. Never rejects. */
  start(): Promise<unknown> {
    return detached(() => this.check());
  }

  /** Makes later connections with another key's settings, which lead to the same servers. */
  useKey(key: string): void {
    this.key = key;
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    clearTimeout(this.timer);
    await Promise.all([this.primary.close(), ...this.watched.map(({ probe }) => probe.close())]);
  }

  private async check(): Promise<unknown> {
    if (this.primary.canAsk) await this.checkPrimary();
    if (this.isStopped) return undefined;
    // The next round does not wait for these, so that a frozen replica delays no other.
    const interval = Math.min(MAX_INTERVAL_MILLIS, this.set.maxLagMillis / CHECKS_PER_LIMIT);
    this.timer = startTimer(() => void this.check(), interval);
    const due = this.watched.filter(({ probe }) => probe.canAsk);
    return Promise.all(due.map((watched) => this.checkReplica(watched)));
  }

  private async checkPrimary(): Promise<void> {
    const askedAt = performance.now();
    try {
      const answer = await this.primary.ask(this.key, (reader) => reader.asPrimary());
      this.primaryServer = answer.server;
      // A primary that was demoted stands still, and any replica would seem to keep up with it.
      if (answer.isReadOnly) this.primary.doubt();
      for (const replica of this.replicas) {
        if (answer.position === undefined) replica.primaryFailed(NO_LOG);
        else replica.primaryAnswered(answer, askedAt);
      }
    } catch (error) {
      if (this.isStopped) return;
      const obstacle = this.refusal('The primary', error) ?? PRIMARY_UNREACHABLE;
      for (const replica of this.replicas) replica.primaryFailed(obstacle);
      this.listener.checkFailed(this.set.primary, error);
    }
  }

  private async checkReplica(watched: Watched): Promise<void> {
    const { replica, probe } = watched;
    try {
      const answer = await probe.ask(this.key, (reader) => reader.asReplica());
      watched.server = answer.server;
      watched.silences = 0;
      replica.answered(answer, performance.now());
      if (answer.position === undefined && answer.server !== this.primaryServer) {
        // After a promotion, either name may have moved.
        this.primary.doubt();
        probe.doubt();
      }
    } catch (error) {
      if (this.isStopped) return;
      replica.failed(this.refusal('It', error) ?? UNREACHABLE);
      this.listener.checkFailed(replica.pool, error);
      watched.silences = error instanceof NoAnswerError ? watched.silences + 1 : 0;
      if (watched.silences === 2) this.listener.replicaSilent(replica);
    }
    this.listener.replicaChecked(replica);
  }

  private refusal(subject: string, error: unknown): Obstacle | undefined {
    const { replication } = this.set;
    const privilege = replication.missingPrivilege(error);
    if (privilege) return unknownLag(`${subject} will not tell its position without ${privilege}`);
    return replication.isAnswer(error) ? unknownLag(`${subject} refused the lag check`) : undefined;
  }
}
