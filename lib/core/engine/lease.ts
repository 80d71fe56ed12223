import type { ResolvedAbandonedConfig } from '../config/resolve-abandoned-config.js';
import { PoolError } from '../errors/pool.error.js';
import { LeaseHandle } from '../handle/lease-handle.js';
import type { InternalLease } from '../interfaces/pool-internals.interface.js';
import type { LeaseHolder } from '../interfaces/pool-stats.interface.js';
import type {
  DestroyReason,
  KeyedPooledObjectFactory,
  RetireScope,
} from '../interfaces/pooled-object-factory.interface.js';
import { CallSite } from '../utils/call-site.js';
import { detached } from '../utils/detached.js';
import { DONE } from '../utils/promises.js';
import { describePool, quote } from '../utils/text.js';
import type { BorrowTerms } from './borrow-terms.js';
import type { Slot } from './slots.js';

/** How a lease can end: what its holder is told, and the factory's `destroy` if that is called. */
const ENDINGS = {
  released: ['it was released', undefined],
  invalidated: ['it was invalidated, or its holder closed the object', 'invalid'],
  died: ['its object died', 'invalid'],
  abandoned: ['its object was reclaimed as abandoned', 'abandoned'],
  revoked: ['it was revoked by pool.revoke()', 'abandoned'],
  unpermitted: ["the pool's budget could no longer vouch for its object", 'abandoned'],
  dismissed: ["the test's sandbox was closed", 'cleared'],
  unanswered: ['its server stopped answering', 'invalid'],
  closed: ['it was revoked at shutdown', 'closed'],
} as const;

type Ending = keyof typeof ENDINGS;

interface LeaseOwner<T extends object> {
  readonly name: string;
  readonly factory: KeyedPooledObjectFactory<T>;
  readonly abandoned: ResolvedAbandonedConfig;
  /** Ends the loan. Without a `reason` to destroy it, the object is reset for the next borrower. */
  takeBack(slot: Slot<T>, reason?: DestroyReason, closing?: unknown): Promise<void>;
  readonly lifecycle: { reportUnfit(slot: Slot<T>, scope: RetireScope): void };
}

/** One loan. Each borrow gets a new lease, so a stale one can never act on the object's next holder. */
export class PoolLease<T extends object> implements InternalLease<T> {
  /** Resolving a promise looks for this, and a search of the prototypes slows a borrow by a tenth. */
  readonly then = undefined;
  holder: string | undefined;
  readonly group: string | undefined;
  private readonly borrowSite: CallSite | undefined;
  private ending: Ending | undefined = undefined;
  private touchedAt: number | undefined = undefined;
  private lastUseSite: CallSite | undefined = undefined;
  private controller: AbortController | undefined = undefined;
  private listeners: ((reason: Error) => void)[] | undefined = undefined;
  // Truly private, so that logging a lease prints neither the pool nor the object's credentials.
  readonly #owner: LeaseOwner<T>;
  readonly #slot: Slot<T>;
  #handle: LeaseHandle<T> | undefined = undefined;
  #session: unknown = undefined;

  constructor(
    owner: LeaseOwner<T>,
    slot: Slot<T>,
    terms: BorrowTerms,
    readonly id: number,
    readonly borrowedAt: number,
  ) {
    this.holder = terms.holder;
    this.group = terms.group;
    this.borrowSite = terms.site;
    this.#owner = owner;
    this.#slot = slot;
  }

  get value(): T {
    this.assertOpen();
    return this.tracksUse ? this.handle.proxy : this.object;
  }

  get object(): T {
    return this.#slot.object;
  }

  get handle(): LeaseHandle<T> {
    return (this.#handle ??= new LeaseHandle(this, this.object, this.#owner.factory));
  }

  get session(): unknown {
    return this.#session;
  }

  get signal(): AbortSignal {
    if (!this.controller) {
      this.controller = new AbortController();
      this.onRevoked((reason) => this.controller!.abort(reason));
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
    return this.#owner.abandoned.useUsageTracking;
  }

  rename(holder: string): void {
    this.holder = holder;
  }

  /** Records the session that its borrower wants, and has the factory apply it. */
  applySession(session: unknown): Promise<unknown> | undefined {
    this.#session = session;
    return this.#owner.factory.session?.apply(this.object, session);
  }

  touch(): void {
    if (this.isOpen) this.touchedAt = performance.now();
  }

  recordUse(): void {
    this.touch();
    if (this.#owner.abandoned.logAbandoned) this.lastUseSite = new CallSite();
  }

  reportError(error: unknown): void {
    if (!this.isOpen) return;
    try {
      const scope = this.#owner.factory.retireOn?.(error, this.object);
      if (scope) this.#owner.lifecycle.reportUnfit(this.#slot, scope);
    } catch {
      // The holder is owed the original error, and an object in doubt is not lent again.
      this.destroyOnReturn();
    }
  }

  destroyOnReturn(): void {
    if (this.isOpen) this.#owner.lifecycle.reportUnfit(this.#slot, 'object');
  }

  onRevoked(listener: (reason: Error) => void): void {
    if (this.isOpen) (this.listeners ??= []).push(listener);
    else if (this.ending !== 'released' && this.ending !== 'invalidated')
      listener(this.endedError());
  }

  release(): Promise<void> {
    return this.end('released');
  }

  invalidate(): Promise<void> {
    return this.end('invalidated');
  }

  /** Ends the lease now, and destroys the object once its own close method has settled. */
  invalidateAfter(closing: unknown): Promise<void> {
    return this.end('invalidated', closing);
  }

  /** Takes the object from a holder that may still be using it, so it is never lent again. */
  revoke(why: Exclude<Ending, 'released' | 'invalidated'>): Promise<void> {
    const { listeners } = this;
    const destroyed = this.end(why);
    if (!listeners) return destroyed;
    // The caller may be another borrower, whose context this holder's listeners must not see.
    detached(() => {
      const reason = this.endedError();
      for (const listener of listeners) listener(reason);
    });
    return destroyed;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }

  describe(now: number, withSql = true): LeaseHolder {
    const sql = withSql && this.#owner.factory.activityOf?.(this.object, this.borrowedAt, now);
    const { group, borrowSite, lastUseSite } = this;
    const [borrowStack, lastUseStack] = [borrowSite?.stack, lastUseSite?.stack];
    return {
      id: this.id,
      holder: this.holder,
      key: this.#slot.partition.key,
      ...(group && { group }),
      heldMillis: now - this.borrowedAt,
      unusedMillis: now - this.lastUsedAt,
      ...(borrowStack && { borrowStack }),
      ...(lastUseStack && { lastUseStack }),
      ...(sql && { sql }),
    };
  }

  assertOpen(): void {
    if (!this.isOpen) throw this.endedError();
  }

  private end(ending: Ending, closing?: unknown): Promise<void> {
    if (!this.isOpen) return DONE;
    const reason = ENDINGS[ending][1];
    this.ending = ending;
    this.listeners = undefined;
    // An object that may still carry something of this holder's must not reach the next.
    if (this.#handle?.end(reason !== undefined) === false)
      this.#owner.lifecycle.reportUnfit(this.#slot, 'object');
    return this.#owner.takeBack(this.#slot, reason, closing);
  }

  private endedError(): PoolError {
    const { holder, ending } = this;
    const { name } = this.#owner;
    const { partition, causeOfDeath } = this.#slot;
    const lease = holder === undefined ? 'this lease' : `the lease of ${quote(String(holder))}`;
    const [why] = ENDINGS[ending!];
    return new PoolError(
      'LEASE_ENDED',
      name,
      `${describePool(name, partition.key)}: ${lease} has ended, because ${why}.`,
      { cause: ending === 'died' ? causeOfDeath : undefined, holder },
    );
  }
}
