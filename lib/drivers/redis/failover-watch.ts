import type { RetireScope } from '../../core/interfaces/pooled-object-factory.interface.js';

/**
 * Replies that only a replica, or a server that is becoming one, gives. A script or an EXEC may
 * wrap them. The other errors (OOM, BUSY, LOADING, MISCONF, NOREPLICAS, NOPERM, MOVED and so on)
 * would meet a new connection too, so they retire nothing.
 */
const REPLICA_REPLY =
  /^(EXECABORT [^:]*: |ERR Error running script .*-)?(READONLY|MASTERDOWN)\b|^UNBLOCKED .*state changed/;

/** After a failover, the name may lead to the old primary for a little longer. */
const RETRY_AFTER_FAILOVER_MILLIS = 1000;
/** A pool may be on a replica by design, or may have started in the middle of a failover. */
const RETRY_ON_REPLICA_MILLIS = 60_000;

/** Decides which error replies retire a factory's connections. */
export class FailoverWatch {
  /** The keys whose primary has become a replica, until a new primary is reached. */
  private readonly demoted = new Set<string | undefined>();

  /** Gives the judge of one new connection's errors. */
  watch(key: string | undefined, role: string | undefined) {
    const openedAt = performance.now();
    if (role === 'master') this.demoted.delete(key);
    let hasReported = false;

    return ({ message }: Error): RetireScope | undefined => {
      if (message.startsWith('NOAUTH')) return 'object';
      if (hasReported || !REPLICA_REPLY.test(message)) return undefined;

      if (role === 'master' || (role === undefined && !this.demoted.has(key))) {
        hasReported = true;
        this.demoted.add(key);
        return 'all';
      }
      const minAge = this.demoted.has(key) ? RETRY_AFTER_FAILOVER_MILLIS : RETRY_ON_REPLICA_MILLIS;
      return performance.now() - openedAt >= minAge ? 'object' : undefined;
    };
  }
}
