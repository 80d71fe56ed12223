import { PoolError } from '../errors/pool.error.js';
import { LeaseHandle } from '../handle/lease-handle.js';
import type { Lease } from '../interfaces/lease.interface.js';
import type { LeaseHolder } from '../interfaces/pool-stats.interface.js';
import type { CallSite } from '../utils/call-site.js';
import { detached } from '../utils/detached.js';
import { DONE } from '../utils/promises.js';
import { describePool, quote } from '../utils/text.js';
import type { PoolEngine } from './pool-engine.js';
import type { PoolEntry } from './pool-entry.js';

const ENDINGS = {
  released: 'it was released',
  invalidated: 'it was invalidated, or its holder closed the object',
  invalid: 'its object died',
  abandoned: 'its object was reclaimed as abandoned',
  closed: 'it was revoked at shutdown',
};

/** Each borrow gets a new lease, so a stale one can never act on the object's next holder. */
export class PoolLease<T extends object> implements Lease<T> {
  private touchedAt: number | undefined = undefined;
  private lastUseSite: CallSite | undefined = undefined;
  private ending: keyof typeof ENDINGS | undefined = undefined;
  private controller: AbortController | undefined = undefined;
  // Truly private, so that logging a lease prints neither the pool nor the object's credentials.
  readonly #engine: PoolEngine<T>;
  readonly #entry: PoolEntry<T>;
  #handle: LeaseHandle<T> | undefined = undefined;

  constructor(
    engine: PoolEngine<T>,
    entry: PoolEntry<T>,
    readonly borrowedAt: number,
    readonly holder: string | undefined,
    private readonly borrowSite: CallSite | undefined,
  ) {
    this.#engine = engine;
    this.#entry = entry;
  }

  get value(): T {
    this.assertOpen();
    return this.tracksUse ? this.handle.proxy : this.#entry.object;
  }

  get object(): T {
    return this.#entry.object;
  }

  destroyOnReturn(): void {
    if (this.isOpen) this.#entry.doom ??= 'invalid';
  }

  reportError(error: unknown): void {
    if (this.#engine.factory.retireOn?.(error, this.object)) this.destroyOnReturn();
  }

  onRevoked(listener: (reason: Error) => void): void {
    const { signal } = this;
    if (signal.aborted) listener(signal.reason as Error);
    else signal.addEventListener('abort', () => listener(signal.reason as Error));
  }

  get handle(): LeaseHandle<T> {
    return (this.#handle ??= new LeaseHandle(this, this.#entry.object, this.#engine.factory));
  }

  get signal(): AbortSignal {
    if (!this.controller) {
      this.controller = new AbortController();
      if (this.isRevoked) this.controller.abort(this.endedError());
    }
    return this.controller.signal;
  }

  get isOpen(): boolean {
    return this.ending === undefined;
  }

  get lastUsedAt(): number {
    return this.touchedAt ?? this.borrowedAt;
  }

  get tracksUse(): boolean {
    return this.#engine.leaks.config.useUsageTracking;
  }

  touch(): void {
    if (this.isOpen) this.touchedAt = performance.now();
  }

  /** A call through the handle, which unlike a `touch()` is worth a stack in a leak report. */
  recordUse(): void {
    this.touch();
    this.lastUseSite = this.#engine.leaks.captureSite();
  }

  release(): Promise<void> {
    if (!this.end('released')) return DONE;
    const { events, returner } = this.#engine;
    const { partition } = this.#entry;
    const now = performance.now();
    const heldMillis = now - this.borrowedAt;
    partition.lastProgressAt = now;
    partition.counters.returned(heldMillis);
    if (events.listeners.return) {
      events.emit('return', { key: partition.key, holder: this.holder, heldMillis });
    }
    return returner.takeBack(this.#entry, now);
  }

  invalidate(): Promise<void> {
    return this.invalidateAfter(undefined);
  }

  /** Ends the lease now, and destroys the object once its own close method has settled. */
  invalidateAfter(closing: unknown): Promise<void> {
    if (!this.end('invalidated')) return DONE;
    return this.#engine.destroyer.destroy(this.#entry, 'invalid', closing);
  }

  /** Takes the object from a holder that may still be using it, so it is never lent again. */
  revoke(reason: 'abandoned' | 'closed' | 'invalid'): Promise<void> {
    if (!this.end(reason)) return DONE;
    const destroyed = this.#engine.destroyer.destroy(this.#entry, reason);
    // The caller may be another borrower, whose context this holder's listeners must not see.
    detached(() => this.controller?.abort(this.endedError()));
    return destroyed;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }

  describe(now: number): LeaseHolder {
    return {
      holder: this.holder,
      key: this.#entry.partition.key,
      heldMillis: now - this.borrowedAt,
      unusedMillis: now - this.lastUsedAt,
      ...(this.borrowSite && { borrowStack: this.borrowSite.stack }),
      ...(this.lastUseSite && { lastUseStack: this.lastUseSite.stack }),
    };
  }

  assertOpen(): void {
    if (!this.isOpen) throw this.endedError();
  }

  private get isRevoked(): boolean {
    return !this.isOpen && this.ending !== 'released' && this.ending !== 'invalidated';
  }

  private end(ending: keyof typeof ENDINGS): boolean {
    if (!this.isOpen) return false;
    const entry = this.#entry;
    this.ending = ending;
    entry.lease = undefined;
    entry.state = 'preparing';
    this.#engine.inventory.unlist(entry);
    entry.partition.counters.leaseEnded();
    // An object that may still carry this holder's listeners must not reach the next.
    if (this.#handle?.removeListeners() === false) entry.doom ??= 'invalid';
    return true;
  }

  private endedError(): PoolError {
    const { name } = this.#engine;
    const { partition, causeOfDeath } = this.#entry;
    const lease =
      this.holder === undefined ? 'this lease' : `the lease of ${quote(String(this.holder))}`;
    return new PoolError(
      'LEASE_ENDED',
      name,
      `${describePool(name, partition.key)}: ${lease} has ended, because ${ENDINGS[this.ending!]}.`,
      { cause: this.ending === 'invalid' ? causeOfDeath : undefined },
    );
  }
}
