import { describeHolder } from '../../errors/describe-holders.js';
import type { LeaseHolder } from '../../interfaces/pool-stats.interface.js';
import { detached } from '../../utils/detached.js';
import { DONE } from '../../utils/promises.js';
import { describePool } from '../../utils/text.js';
import { ThrottledLog } from '../../utils/throttled-log.js';
import { writeEntry } from '../../utils/write-log.js';
import type { PoolLease } from '../lease.js';
import type { Pool } from '../pool.js';
import type { Partition, Slots } from '../slots.js';

/** The event, the code in the log and the headline of each kind of report. */
const REPORTS = {
  suspect: ['suspect', 'LEASE_SUSPECT', 'suspects a leak'],
  abandoned: ['abandoned', 'LEASE_ABANDONED', 'reclaimed an abandoned object'],
  closed: ['revoked', 'LEASE_REVOKED', 'revoked a lease at shutdown'],
  revoked: ['revoked', 'LEASE_REVOKED', 'revoked a lease on request'],
  unpermitted: ['revoked', 'LEASE_REVOKED', 'revoked a lease for want of a permit'],
  unanswered: ['revoked', 'LEASE_REVOKED', 'revoked a lease whose server stopped answering'],
} as const;

type Finding = keyof typeof REPORTS;

/** Commons Pool's condition for sweeping on a borrow. */
function isNearlyExhausted<T extends object>({
  idle,
  counters,
  maxTotal,
}: Partition<T> | Slots<T>) {
  return idle.size < 2 && (maxTotal === Infinity || counters.numActive > maxTotal - 3);
}

/** Finds, reports and reclaims the objects that holders keep too long. */
export class LeakWatch<T extends object> {
  /** No lease can be abandoned before this, which spares a busy pool a scan on every borrow. */
  nextSweepAt = 0;
  private readonly suspected = new WeakSet<PoolLease<T>>();
  private readonly logs: Partial<Record<Finding, ThrottledLog>> = {};

  constructor(private readonly pool: Pick<Pool<T>, 'name' | 'abandoned' | 'slots' | 'events'>) {}

  /** Returns the partition of each object that it reclaimed. */
  readonly sweepOnBorrow = (key: string | undefined, now: number): Partition<T>[] | undefined => {
    if (now < this.nextSweepAt) return undefined;
    const { slots } = this.pool;
    const partition = slots.partitions.get(key);
    if (!isNearlyExhausted(slots) && !(partition && isNearlyExhausted(partition))) return undefined;
    return this.sweep(now).map(({ partition }) => partition);
  };

  /** Resolves when what it reclaimed is destroyed. */
  async maintain(): Promise<void> {
    const { abandoned, slots } = this.pool;
    const now = performance.now();
    this.warnOfSuspects(now);
    if (abandoned.removeAbandonedOnMaintenance) {
      await Promise.all(this.sweep(now).map(({ destroyed }) => destroyed));
    } else if (abandoned.removeAbandonedOnBorrow) {
      // A borrower that is still waiting need not wait for another borrow to set off a sweep.
      for (const { key, waiters } of slots.partitions.values()) {
        if (waiters.size > 0) this.sweepOnBorrow(key, now);
      }
    }
  }

  revoke(lease: PoolLease<T>, why: Exclude<Finding, 'suspect'>): Promise<void> {
    if (!lease.isOpen) return DONE;
    // First, as revoking ends its statement.
    const described = lease.describe(performance.now());
    const destroyed = lease.revoke(why);
    this.report(why, described);
    return destroyed;
  }

  private sweep(now: number) {
    const timeout = this.pool.abandoned.removeAbandonedTimeout;
    const reclaimed: { partition: Partition<T>; destroyed: Promise<void> }[] = [];
    this.nextSweepAt = now + timeout;
    for (const { lease, partition } of this.pool.slots.all) {
      if (!lease) continue;
      const abandonedAt = lease.lastUsedAt + timeout;
      if (now < abandonedAt) {
        this.nextSweepAt = Math.min(this.nextSweepAt, abandonedAt);
      } else {
        partition.counters.count('abandonedCount');
        reclaimed.push({ partition, destroyed: this.revoke(lease, 'abandoned') });
      }
    }
    return reclaimed;
  }

  private warnOfSuspects(now: number): void {
    const timeout = this.pool.abandoned.suspectTimeout;
    if (timeout < 0) return;
    for (const { lease } of this.pool.slots.all) {
      if (!lease || this.suspected.has(lease) || now - lease.lastUsedAt < timeout) continue;
      this.suspected.add(lease);
      this.report('suspect', lease.describe(now));
    }
  }

  private report(finding: Finding, described: LeaseHolder): void {
    const { events, name, abandoned } = this.pool;
    const [event, code, headline] = REPORTS[finding];
    const { holder, key, unusedMillis, borrowStack, lastUseStack } = described;
    events.emit(event, described);
    if (finding === 'abandoned' && !abandoned.logAbandoned) return;
    const text = (this.logs[finding] ??= new ThrottledLog()).admit(
      () =>
        `${describePool(name, key)} ${headline}: held by ${describeHolder(described)}, ` +
        `unused for ${Math.round(unusedMillis)} ms.` +
        (borrowStack ? `\nBorrowed\n${borrowStack}` : '') +
        (lastUseStack ? `\nLast used\n${lastUseStack}` : ''),
    );
    if (text === undefined) return;
    detached(() =>
      events.guard(event, () =>
        writeEntry(abandoned.logWriter, text, { pool: name, code, holder, key }),
      ),
    );
  }
}
