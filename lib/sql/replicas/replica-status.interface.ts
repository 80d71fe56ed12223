/** One of a pool's `readReplicas`. */
export interface ReplicaStatus {
  /** Only one that is `ready` gets reads. With `unknown`, its lag could not be measured. */
  state: 'ready' | 'lagging' | 'down' | 'unknown';
  /** How long it has lacked something that the primary had. Unset if that is not known. */
  lagMillis?: number;
  /** Why it is not `ready`. It names no host and no user. */
  reason?: string;
  /** The borrows that were routed to it. */
  readCount: number;
}

/**
 * Why the primary served a read that was meant for a replica.
 *
 * - `transaction`: it was in the primary's transaction, or began one that may write.
 * - `lease`: its caller already held one of the primary's connections.
 * - `write`: its request had written.
 * - `lagging`, `down`, `unknown`: the state of the replica that came closest to serving it.
 */
export type FallbackReason = 'transaction' | 'lease' | 'write' | 'lagging' | 'down' | 'unknown';

export interface ReadReplicasStatus {
  maxLagMillis: number;
  /** By pool name. In a keyed pool, each is shown at its worst over the keys in use. */
  pools: Record<string, ReplicaStatus>;
  fallbackCountByReason: Record<FallbackReason, number>;
}
