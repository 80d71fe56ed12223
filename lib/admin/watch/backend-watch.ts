import type { PoolErrorCode } from '../../core/index.js';
import { describeError } from '../../core/utils/text.js';
import type { AnyPool } from '../../nest/pool-locator.js';

const PROBE_EVERY_MILLIS = 3000;
const FAILURE_SHOWN_MILLIS = 60_000;
const KEPT_FAILURES = 20;

export interface CreateFailure {
  key: string | undefined;
  error: string;
  at: number;
}

/** Knows whether a pool can make objects, from its failures and, while someone looks, from probes. */
export class BackendWatch {
  /** What the last probe found wrong. */
  verdict: PoolErrorCode | undefined;
  /** A keyed pool is probed through the last key that worked, as any other may be a caller's typo. */
  probedKey: string | undefined;
  private silentSince: number | undefined;
  private askedAt = -Infinity;
  private verdictAskedAt = -Infinity;
  private readonly failures = new Map<string | undefined, CreateFailure>();

  constructor(private readonly pool: AnyPool) {
    pool.on('create', ({ key }) => {
      this.failures.delete(key);
      this.probedKey = key;
      if (this.verdict === 'POOL_CREATE_FAILED') this.verdict = undefined;
    });
    pool.on('factoryError', ({ key, hook, error }) => {
      if (hook !== 'create') return;
      this.failures.delete(key);
      this.failures.set(key, { key, error: describeError(error), at: performance.now() });
      if (this.failures.size > KEPT_FAILURES)
        this.failures.delete(this.failures.keys().next().value);
    });
    this.probedKey = (pool as { keys?(): string[] }).keys?.()[0];
  }

  /** The keys whose latest create failed not long ago, newest first. */
  get recentFailures(): CreateFailure[] {
    const since = performance.now() - FAILURE_SHOWN_MILLIS;
    return [...this.failures.values()].filter(({ at }) => at > since).reverse();
  }

  /** How long probes have gone unanswered. */
  get silentMillis(): number {
    return this.silentSince === undefined ? 0 : performance.now() - this.silentSince;
  }

  /** Probes, unless that was done just now. A paused pool's backend is left alone. */
  async refresh(): Promise<void> {
    const now = performance.now();
    // What was found when someone last looked may be hours old.
    if (this.pool.paused || now - this.askedAt > 5 * PROBE_EVERY_MILLIS) {
      this.verdict = this.silentSince = undefined;
    }
    if (this.pool.paused || now - this.askedAt < PROBE_EVERY_MILLIS) return;
    this.askedAt = now;
    this.silentSince ??= now;
    const verdict = await this.pool.internals.probe(this.probedKey);
    // A probe that hung may end after a later one.
    if (now < this.verdictAskedAt) return;
    this.verdictAskedAt = now;
    this.verdict = verdict;
    this.silentSince = undefined;
  }
}
