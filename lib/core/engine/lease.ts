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
import type { Slot } from './slots.js';

/** Why the pool takes an object away: what the holder and the factory's `destroy` are told. */
const REVOCATIONS = {
  died: ['its object died', 'invalid'],
  abandoned: ['its object was reclaimed as abandoned', 'abandoned'],
  revoked: ['it was revoked by pool.revoke()', 'abandoned'],
  unpermitted: ["the pool's budget could no longer vouch for its object", 'abandoned'],
  closed: ['it was revoked at shutdown', 'closed'],
} as const;

export type Revocation = keyof typeof REVOCATIONS;
type Ending = Revocation | 'released' | 'invalidated';

export interface LeaseOwner<T extends object> {
  readonly name: string;
  readonly factory: KeyedPooledObjectFactory<T>;
  readonly abandoned: ResolvedAbandonedConfig;
  /** Ends the loan. Without a `reason` to destroy it, the object is reset for the next borrower. */
  takeBack(slot: Slot<T>, reason?: DestroyReason, closing?: unknown): Promise<void>;
  retire(slot: Slot<T>, scope: RetireScope): void;
}

/** What few leases need. */
class LeaseExtras {
  group: string | undefined = undefined;
  borrowSite: CallSite | undefined = undefined;
  lastUseSite: CallSite | undefined = undefined;
  touchedAt: number | undefined = undefined;
  signal: AbortSignal | undefined = undefined;
  listeners: ((reason: Error) => void)[] | undefined = undefined;
}

/** One loan. Each borrow gets a new lease, so a stale one can never act on the object's next holder. */
export class PoolLease<T extends object> implements InternalLease<T> {
  private ending: Ending | undefined = undefined;
  private extras: LeaseExtras | undefined = undefined;
  // Truly private, so that logging a lease prints neither the pool nor the object's credentials.
  readonly #owner: LeaseOwner<T>;
  readonly #slot: Slot<T>;
  #handle: LeaseHandle<T> | undefined = undefined;

  constructor(
    owner: LeaseOwner<T>,
    slot: Slot<T>,
    readonly id: number,
    readonly borrowedAt: number,
    public holder: string | undefined,
  ) {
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

  get signal(): AbortSignal {
    const extras = this.withExtras();
    if (!extras.signal) {
      const controller = new AbortController();
      extras.signal = controller.signal;
      this.onRevoked((reason) => controller.abort(reason));
    }
    return extras.signal;
  }

  get isOpen(): boolean {
    return this.ending === undefined;
  }

  get group(): string | undefined {
    return this.extras?.group;
  }

  get lastUsedAt(): number {
    return this.extras?.touchedAt ?? this.borrowedAt;
  }

  get tracksUse(): boolean {
    return this.#owner.abandoned.useUsageTracking;
  }

  setOrigin(group: string | undefined, borrowSite: CallSite | undefined): void {
    Object.assign(this.withExtras(), { group, borrowSite });
  }

  touch(): void {
    if (this.isOpen) this.withExtras().touchedAt = performance.now();
  }

  recordUse(): void {
    this.touch();
    if (this.#owner.abandoned.logAbandoned) this.withExtras().lastUseSite = new CallSite();
  }

  reportError(error: unknown): void {
    if (!this.isOpen) return;
    try {
      const scope = this.#owner.factory.retireOn?.(error, this.object);
      if (scope) this.#owner.retire(this.#slot, scope);
    } catch {
      // The holder is owed the original error, and an object in doubt is not lent again.
      this.destroyOnReturn();
    }
  }

  destroyOnReturn(): void {
    if (this.isOpen) this.#owner.retire(this.#slot, 'object');
  }

  onRevoked(listener: (reason: Error) => void): void {
    if (this.isOpen) (this.withExtras().listeners ??= []).push(listener);
    else if (this.ending! in REVOCATIONS) listener(this.endedError());
  }

  release(): Promise<void> {
    return this.end('released');
  }

  invalidate(): Promise<void> {
    return this.end('invalidated', 'invalid');
  }

  /** Ends the lease now, and destroys the object once its own close method has settled. */
  invalidateAfter(closing: unknown): Promise<void> {
    return this.end('invalidated', 'invalid', closing);
  }

  /** Takes the object from a holder that may still be using it, so it is never lent again. */
  revoke(revocation: Revocation): Promise<void> {
    if (!this.isOpen) return DONE;
    const { listeners } = this.withExtras();
    const destroyed = this.end(revocation, REVOCATIONS[revocation][1]);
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

  describe(now: number): LeaseHolder {
    const { group, borrowSite, lastUseSite } = this.extras ?? {};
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
    };
  }

  assertOpen(): void {
    if (!this.isOpen) throw this.endedError();
  }

  private withExtras(): LeaseExtras {
    return (this.extras ??= new LeaseExtras());
  }

  private end(ending: Ending, reason?: DestroyReason, closing?: unknown): Promise<void> {
    if (!this.isOpen) return DONE;
    this.ending = ending;
    if (this.extras) this.extras.listeners = undefined;
    // An object that may still carry something of this holder's must not reach the next.
    if (this.#handle?.end(reason !== undefined) === false) this.#owner.retire(this.#slot, 'object');
    return this.#owner.takeBack(this.#slot, reason, closing);
  }

  private endedError(): PoolError {
    const { holder, ending } = this;
    const { name } = this.#owner;
    const { partition, causeOfDeath } = this.#slot;
    const lease = holder === undefined ? 'this lease' : `the lease of ${quote(String(holder))}`;
    const why =
      ending === 'released'
        ? 'it was released'
        : ending === 'invalidated'
          ? 'it was invalidated, or its holder closed the object'
          : REVOCATIONS[ending!][0];
    return new PoolError(
      'LEASE_ENDED',
      name,
      `${describePool(name, partition.key)}: ${lease} has ended, because ${why}.`,
      { cause: ending === 'died' ? causeOfDeath : undefined, holder },
    );
  }
}
