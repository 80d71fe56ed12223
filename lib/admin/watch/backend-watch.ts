import type { PoolErrorCode } from '../../core/index.js';
import { describeError } from '../../core/utils/text.js';
import type { AnyPool } from '../../nest/pool-locator.js';

const PROBE_EVERY_MILLIS = 3000;
const FAILURE_SHOWN_MILLIS = 60_000;
const KEPT_FAILURES = 20;
/** After this long without an answer for the probed key, so many other keys are tried. */
const DOUBT_MILLIS = 1000;
const OTHER_KEYS = 3;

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
  /** When an object was last made, or a probe last found nothing wrong. */
  workedAt = -Infinity;
  private silentSince: number | undefined;
  private askedAt = -Infinity;
  private othersAskedAt = -Infinity;
  private verdictAskedAt = -Infinity;
  private readonly failures = new Map<string | undefined, CreateFailure>();

  constructor(private readonly pool: AnyPool) {
    pool.on('create', ({ key }) => {
      this.failures.delete(key);
      this.worked(key);
    });
    pool.on('factoryError', ({ key, hook, error }) => {
      if (hook !== 'create') return;
      this.failures.delete(key);
      this.failures.set(key, { key, error: describeError(error), at: performance.now() });
      if (this.failures.size > KEPT_FAILURES)
        this.failures.delete(this.failures.keys().next().value);
    });
    this.probedKey = this.keys[0];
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
    if (this.pool.paused) return;
    const isInDoubt = this.verdict !== undefined || this.silentMillis >= DOUBT_MILLIS;
    await Promise.all([this.probe(now), isInDoubt && this.probeOtherKeys(now)]);
  }

  private async probe(now: number): Promise<void> {
    if (now - this.askedAt < PROBE_EVERY_MILLIS) return;
    const key = this.probedKey;
    this.askedAt = now;
    this.silentSince ??= now;
    const verdict = await this.pool.internals.probe(key);
    // A probe that hung may end after a later one, or after another key has worked.
    if (now < this.verdictAskedAt || key !== this.probedKey) return;
    this.verdictAskedAt = now;
    this.verdict = verdict;
    this.silentSince = undefined;
    // Without a key, a keyed pool's probe does not reach the backend.
    const hasAsked = key !== undefined || !this.pool.internals.isKeyed;
    if (!verdict && hasAsked) this.workedAt = performance.now();
  }

  /** Tells one tenant's outage from that of all. Only a key with an idle object is sure to be tested. */
  private async probeOtherKeys(now: number): Promise<void> {
    if (now - this.othersAskedAt < PROBE_EVERY_MILLIS) return;
    this.othersAskedAt = now;
    const { internals } = this.pool;
    const hasIdle = (key: string) => internals.stats(key).numIdle > 0;
    const others: string[] = [];
    for (const key of this.keys) {
      if (key === this.probedKey || this.failures.has(key) || !hasIdle(key)) continue;
      if (others.push(key) === OTHER_KEYS) break;
    }
    await Promise.all(
      others.map(async (key) => {
        if (!(await internals.probe(key)) && hasIdle(key)) this.worked(key);
      }),
    );
  }

  private worked(key: string | undefined): void {
    if (key !== this.probedKey || this.verdict === 'POOL_CREATE_FAILED') {
      this.verdict = this.silentSince = undefined;
    }
    this.probedKey = key;
    this.workedAt = performance.now();
  }

  private get keys(): string[] {
    return (this.pool as { keys?(): string[] }).keys?.() ?? [];
  }
}
