import type { ResolvedAbandonedConfig } from '../config/resolve-abandoned-config.js';
import { CallSite } from '../utils/call-site.js';
import { detached } from '../utils/detached.js';
import { describePool } from '../utils/text.js';
import { ThrottledLog } from '../utils/throttled-log.js';
import { describeHolder } from '../errors/describe-holders.js';
import type { Counters } from './counters.js';
import type { Partition } from './partition.js';
import type { PoolEngine } from './pool-engine.js';
import type { PoolLease } from './pool-lease.js';

const HEADLINES = {
  suspect: 'suspects a leak',
  abandoned: 'reclaimed an abandoned object',
  revoked: 'revoked a lease at shutdown',
};

type Finding = keyof typeof HEADLINES;

/** Commons Pool's condition for sweeping on a borrow. */
function isNearlyExhausted(pool: { idle: { size: number }; counters: Counters; maxTotal: number }) {
  return (
    pool.idle.size < 2 &&
    (pool.maxTotal === Infinity || pool.counters.numActive > pool.maxTotal - 3)
  );
}

/** Finds, reports and reclaims the objects that holders keep too long. */
export class LeakWatch<T extends object> {
  /** No lease can be abandoned before this, which spares a busy pool a scan on every borrow. */
  private nextSweepAt = 0;
  private readonly suspected = new WeakSet<PoolLease<T>>();
  private readonly logs: Partial<Record<Finding, ThrottledLog>> = {};

  constructor(
    private readonly engine: PoolEngine<T>,
    public config: ResolvedAbandonedConfig,
  ) {}

  configure(config: ResolvedAbandonedConfig): void {
    this.config = config;
    this.nextSweepAt = 0;
  }

  captureSite(): CallSite | undefined {
    return this.config.logAbandoned ? new CallSite() : undefined;
  }

  /** Returns the partition of each object that it reclaimed. */
  sweepOnBorrow(key: string | undefined, now: number): Partition<T>[] | undefined {
    if (!this.config.removeAbandonedOnBorrow || now < this.nextSweepAt) return undefined;
    const { inventory } = this.engine;
    const partition = inventory.partitions.get(key);
    if (!isNearlyExhausted(inventory) && !(partition && isNearlyExhausted(partition)))
      return undefined;
    return this.sweep(now).map(({ partition }) => partition);
  }

  /** Resolves when what it reclaimed is destroyed. */
  async maintain(): Promise<void> {
    const now = performance.now();
    this.warnOfSuspects(now);
    if (this.config.removeAbandonedOnMaintenance) {
      await Promise.all(this.sweep(now).map(({ destroyed }) => destroyed));
    } else if (this.config.removeAbandonedOnBorrow) {
      // A borrower that is still waiting need not wait for another borrow to set off a sweep.
      for (const { key, waiters } of this.engine.inventory.partitions.values()) {
        if (waiters.size > 0) this.sweepOnBorrow(key, now);
      }
    }
  }

  revokeAtShutdown(lease: PoolLease<T>): void {
    if (!lease.isOpen) return;
    void lease.revoke('closed');
    this.report('revoked', lease);
  }

  private sweep(now: number) {
    const timeout = this.config.removeAbandonedTimeout;
    const reclaimed: { partition: Partition<T>; destroyed: Promise<void> }[] = [];
    this.nextSweepAt = now + timeout;
    for (const { lease, partition } of this.engine.inventory.entries) {
      if (!lease) continue;
      const abandonedAt = lease.lastUsedAt + timeout;
      if (now < abandonedAt) {
        this.nextSweepAt = Math.min(this.nextSweepAt, abandonedAt);
      } else {
        partition.counters.count('abandonedCount');
        reclaimed.push({ partition, destroyed: lease.revoke('abandoned') });
        this.report('abandoned', lease);
      }
    }
    return reclaimed;
  }

  private warnOfSuspects(now: number): void {
    const timeout = this.config.suspectTimeout;
    if (timeout < 0) return;
    for (const { lease } of this.engine.inventory.entries) {
      if (!lease || this.suspected.has(lease) || now - lease.lastUsedAt < timeout) continue;
      this.suspected.add(lease);
      this.report('suspect', lease);
    }
  }

  private report(finding: Finding, lease: PoolLease<T>): void {
    const { events, name } = this.engine;
    const holder = lease.describe(performance.now());
    events.emit(finding, holder);
    if (finding === 'abandoned' && !this.config.logAbandoned) return;
    this.logs[finding] ??= new ThrottledLog((text) =>
      detached(() => events.guard(finding, () => this.config.logWriter.write(`${text}\n`))),
    );
    this.logs[finding].write(
      () =>
        `${describePool(name, holder.key)} ${HEADLINES[finding]}: held by ${describeHolder(holder)}, ` +
        `unused for ${Math.round(holder.unusedMillis)} ms.` +
        (holder.borrowStack ? `\nBorrowed\n${holder.borrowStack}` : '') +
        (holder.lastUseStack ? `\nLast used\n${holder.lastUseStack}` : ''),
    );
  }
}
