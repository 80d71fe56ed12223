import type { AnyPool } from '../../core/base-generic-object-pool.js';
import { ReplayProgress } from './replay-progress.js';
import type { ReplicaStatus } from './replica-status.interface.js';
import type { LogPosition, ReplicaPosition } from './replication.interface.js';

export type ReplicaState = Omit<ReplicaStatus, 'readCount'>;

/** What keeps reads off a replica, whatever its lag. */
export interface Obstacle {
  readonly state: Exclude<ReplicaStatus['state'], 'ready'>;
  readonly reason: string;
}

export const unknownLag = (reason: string): Obstacle => ({ state: 'unknown', reason });

export const UNMEASURED = unknownLag('Its lag has not been measured yet');
export const UNREACHABLE: Obstacle = { state: 'down', reason: 'It cannot be reached' };
const PAUSED: Obstacle = { state: 'down', reason: 'Its pool is paused' };
const BEHIND: Obstacle = { state: 'lagging', reason: 'It is more than maxLagMillis behind' };
const CUT_OFF: Obstacle = { state: 'lagging', reason: 'It is not receiving from the primary' };
const NOT_A_REPLICA = unknownLag('Its server is not a replica, or has been promoted');
const OTHER_PRIMARY = unknownLag('It replicates another server than the primary');

/** What is known of one replica's server, and so whether it may serve a read now. */
export class Replica {
  private progress = new ReplayProgress();
  private obstacle: Obstacle | undefined = UNMEASURED;
  /** The last answer, and why there has been none since. */
  private primary: LogPosition | undefined = undefined;
  private primaryObstacle: Obstacle | undefined = undefined;
  private own: ReplicaPosition | undefined = undefined;
  private lagMillis = 0;

  constructor(
    readonly pool: AnyPool,
    private readonly maxLagMillis: number,
  ) {}

  /** Whether its pool and the primary's were last found to use databases of different names. */
  get hasOtherDatabase(): boolean {
    return !!this.own && !!this.primary && this.own.database !== this.primary.database;
  }

  /** Goes by the clock, so that a replica drops out on time even if no check ends. */
  obstacleAt(now: number): Obstacle | undefined {
    if (this.pool.paused) return PAUSED;
    const { obstacle, progress } = this;
    if (obstacle === UNMEASURED) return this.primaryObstacle ?? obstacle;
    if (obstacle || now - progress.completeAt <= this.maxLagMillis) return obstacle;
    if (this.primaryObstacle) return this.primaryObstacle;
    const isBehind = progress.completeAt > -Infinity || this.lagMillis > this.maxLagMillis;
    return isBehind && this.lagMillis > 0 ? BEHIND : UNMEASURED;
  }

  stateAt(now: number): ReplicaState {
    const obstacle = this.obstacleAt(now);
    if (obstacle && obstacle.state !== 'lagging') return { ...obstacle };
    return { state: 'ready', lagMillis: Math.round(this.lagMillis), ...obstacle };
  }

  primaryAnswered(primary: LogPosition, askedAt: number): void {
    if (primary.server !== this.primary?.server) this.progress = new ReplayProgress();
    this.primary = primary;
    this.primaryObstacle = undefined;
    this.progress.primaryWasAt(primary.position!, askedAt);
  }

  primaryFailed(obstacle: Obstacle): void {
    this.primaryObstacle = obstacle;
  }

  answered(own: ReplicaPosition, now: number): void {
    const { primary, progress } = this;
    this.own = own;
    // A development set-up, or a failover, may lead both pools to one server.
    const isPrimary = own.server === primary?.server;
    this.obstacle = isPrimary ? undefined : this.findObstacle(own);
    if (!this.obstacle) progress.replicaIsAt(isPrimary ? primary.position! : own.position!);
    this.lagMillis = progress.lagAt(now);
  }

  /** Until its next answer. */
  failed(obstacle: Obstacle): void {
    this.obstacle = obstacle;
  }

  private findObstacle({ position, log, isReceiving }: ReplicaPosition): Obstacle | undefined {
    if (!this.primary) return UNMEASURED;
    if (position === undefined) return NOT_A_REPLICA;
    if (!isReceiving) return CUT_OFF;
    return log && this.primary.log && log !== this.primary.log ? OTHER_PRIMARY : undefined;
  }
}
