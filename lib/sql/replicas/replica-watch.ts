import type { AnyPool } from '../../core/base-generic-object-pool.js';
import { PoolConfigError } from '../../core/index.js';
import { describeError, quote } from '../../core/utils/text.js';
import { ThrottledLog } from '../../core/utils/throttled-log.js';
import { KeyedMonitors } from './keyed-monitors.js';
import { type LagListener, LagMonitor, type ReplicaSet } from './lag-monitor.js';
import { type Replica, type ReplicaState, UNMEASURED } from './replica.js';

const WORST_FIRST: ReplicaState['state'][] = ['down', 'unknown', 'lagging', 'ready'];

/** Knows the state of a pool's replicas, for any key, and acts when one fails. */
export class ReplicaWatch implements LagListener {
  private readonly monitors: LagMonitor | KeyedMonitors;
  private readonly log: ThrottledLog;
  /** Why each replica was last said to get no reads. */
  private readonly logged = new WeakMap<Replica, string | undefined>();
  private readonly lastErrors = new Map<AnyPool, unknown>();

  constructor(
    private readonly set: ReplicaSet,
    private readonly onUnfit: (replica: Replica) => void,
  ) {
    const { internals } = set.primary;
    const monitorFor = (key?: string) => new LagMonitor(set, key, this);
    this.monitors = internals.isKeyed ? new KeyedMonitors(monitorFor) : monitorFor();
    this.log = new ThrottledLog((text) => internals.warn('REPLICA_UNUSED', text));
  }

  /** Makes the first checks, and throws if a user lacks a privilege. A keyed pool has no key yet. */
  async start(): Promise<void> {
    if (this.monitors instanceof LagMonitor) await this.monitors.start();
    const faults = [...this.lastErrors].flatMap(([pool, error]) => {
      const privilege = this.set.replication.missingPrivilege(error);
      const problem = `readReplicas cannot measure lag, since the user of ${quote(pool.name)} lacks`;
      return privilege ? [`${problem} ${privilege}`] : [];
    });
    if (faults.length > 0) throw new PoolConfigError(this.set.primary.name, faults);

    // No fault, since MySQL can replicate a database under another name.
    for (const { pool, hasOtherDatabase } of this.monitorsOf(undefined)[0]?.replicas ?? []) {
      const problem = `the replica ${quote(pool.name)} uses another database than its primary does.`;
      if (hasOtherDatabase) this.set.primary.internals.warn('REPLICA_MISMATCH', problem);
    }
  }

  stop(): Promise<void> {
    return this.monitors.stop();
  }

  /** None for a key that has yet to be looked up. */
  replicasFor(key: string | undefined): readonly Replica[] | undefined {
    const { monitors } = this;
    return (monitors instanceof LagMonitor ? monitors : monitors.use(key!))?.replicas;
  }

  /** The state of the replica at `index`: for one key, or its worst over all. */
  stateOf(index: number, key: string | undefined): ReplicaState {
    const now = performance.now();
    const rank = ({ state }: ReplicaState) => WORST_FIRST.indexOf(state);
    const [worst] = this.monitorsOf(key)
      .map(({ replicas }) => replicas[index]!.stateAt(now))
      .sort((a, b) => rank(a) - rank(b) || (b.lagMillis ?? 0) - (a.lagMillis ?? 0));
    return worst ?? UNMEASURED;
  }

  checkFailed(pool: AnyPool, error: unknown): void {
    this.lastErrors.set(pool, error);
  }

  replicaChecked(replica: Replica): void {
    const obstacle = replica.obstacleAt(performance.now());
    if (obstacle) this.onUnfit(replica);
    const error = this.lastErrors.get(replica.pool);
    if (obstacle === UNMEASURED || obstacle?.reason === this.logged.get(replica)) return;
    this.logged.set(replica, obstacle?.reason);
    if (!obstacle) return void this.lastErrors.delete(replica.pool);
    const cause = error !== undefined && obstacle.state !== 'lagging';
    this.log.write(
      () =>
        `the replica ${quote(replica.pool.name)} gets no reads for now. ${obstacle.reason}` +
        (cause ? `: ${describeError(error)}.` : '.'),
    );
  }

  replicaSilent(replica: Replica): void {
    const isOnIt = (key: string | undefined) =>
      this.monitorsOf(key).some(({ replicas }) => replicas.includes(replica));
    replica.pool.internals.abandonServer(isOnIt);
  }

  private monitorsOf(key: string | undefined): LagMonitor[] {
    const { monitors } = this;
    if (monitors instanceof LagMonitor) return [monitors];
    return key === undefined ? monitors.all : [monitors.find(key) ?? []].flat();
  }
}
