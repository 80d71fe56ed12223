import type { ResolvedAbandonedConfig } from '../config/resolve-abandoned-config.js';
import type { PoolErrorCode } from '../errors/pool.error.js';
import type { LeaseHandle } from '../handle/lease-handle.js';
import type { BorrowOptions, Lease } from './lease.interface.js';
import type { PoolEvents } from './pool-events.interface.js';
import type { LeaseHolder, PoolStats } from './pool-stats.interface.js';
import type { KeyedPooledObjectFactory } from './pooled-object-factory.interface.js';

export interface InternalBorrowOptions extends BorrowOptions {
  /** Is handed a way to withdraw a borrow that has to wait. Unlike a signal, it is free until then. */
  onWait?(withdraw: (reason: unknown) => void): void;
}

/** A lease, as this package's other layers see it. */
export interface InternalLease<T extends object> extends Lease<T> {
  readonly id: number;
  readonly isOpen: boolean;
  readonly tracksUse: boolean;
  readonly group: string | undefined;
  readonly holder: string | undefined;
  /** What the factory's session hooks gave for its borrower. */
  readonly session: unknown;
  rename(holder: string): void;
  /** The object itself, whatever has become of the lease. */
  readonly object: T;
  readonly handle: LeaseHandle<T>;
  /** Throws `LEASE_ENDED` once the lease has ended. */
  assertOpen(): void;
  describe(now: number, withSql?: boolean): LeaseHolder;
  /** Counts as use, and with `logAbandoned` records where. */
  recordUse(): void;
  /** Asks the factory's `retireOn` about an error that the object gave this holder. */
  reportError(error: unknown): void;
  /** Has the object destroyed in place of being lent again. The holder carries on. */
  destroyOnReturn(): void;
  /** Calls `listener` if the pool takes the object away. Cheaper than `signal`. */
  onRevoked(listener: (reason: Error) => void): void;
}

/** How much of a pool one key or one group is using. */
export interface Load {
  name: string;
  numActive: number;
  numWaiters: number;
}

/** What a layer above adds to one pool, such as an SQL pool's data source. */
export interface PoolExtension<T extends object> {
  /** Readies the object of each new lease, before it is given its session. */
  prepare(object: T): Promise<unknown> | undefined;
  /** `borrow()` or `use()` is about to hand this lease over, in the borrower's context. */
  onPlainLease(lease: InternalLease<T>, key: string | undefined): void;
}

/** Takes the place of a pool's factory, as the test sandbox does. */
export interface Substitute<T extends object> {
  /** Makes and looks after the pool's objects. */
  readonly factory: KeyedPooledObjectFactory<T>;
  /** Whether the objects of this key are its own at present. */
  covers(key: string | undefined): boolean;
  /** Runs in the borrower's context, and throws to refuse the borrow. */
  admit(key: string | undefined): void;
  /** The pool is closing, and its objects are gone. Never rejects. */
  close(): Promise<void>;
}

/** All that the layers above `core` may ask of a pool, beyond its public methods. */
export interface PoolInternals<T extends object> {
  readonly isKeyed: boolean;
  readonly isClosed: boolean;
  readonly maxWaitMillis: number;
  /** The leases and the waiters. Cheaper than `stats()`. */
  readonly load: number;
  readonly factory: KeyedPooledObjectFactory<T>;
  readonly abandoned: ResolvedAbandonedConfig;
  /** Writes one entry to the pool's log. */
  warn(code: string, message: string): void;
  /** Returns the lease itself when an idle object needs no hook. Throws when the borrow is refused. */
  borrow(
    key: string | undefined,
    options?: InternalBorrowOptions,
  ): InternalLease<T> | Promise<InternalLease<T>>;
  /**
   * The step between any borrow and its borrower: the extension's work, and then the session. It is
   * limited by `hookTimeoutMillis`. If it rejects, the object has been destroyed.
   */
  prepare(lease: InternalLease<T>, session: unknown): Promise<unknown> | undefined;
  readonly extension: PoolExtension<T> | undefined;
  extend(extension: PoolExtension<T>): void;
  readonly substitute: Substitute<T> | undefined;
  setSubstitute(substitute: Substitute<T>): void;
  /** Destroys the idle objects of a key, and with `includeBusy` the others as they come back. */
  clear(key: string | undefined, includeBusy: boolean): Promise<void>;
  /** Turns a key's waiters away, revokes its leases and destroys its objects, with nothing logged. */
  dismiss(key: string | undefined, makeError: () => unknown): Promise<void>;
  /** The open leases, longest held first. */
  leases(): InternalLease<T>[];
  /** The objects that have been made, and are not being destroyed. */
  objects(): T[];
  /** Its objects, with those being made or reset, and the waiters for whom none is on its way. */
  occupancy(): { total: number; idle: number; queued: number };
  revokeAtShutdown(lease: InternalLease<T>): void;
  /** Destroys the objects, lent ones too, of the keys that are on a server which has gone silent. */
  abandonServer(isOnIt: (key: string | undefined) => boolean): void;
  reportCancel(event: PoolEvents['cancel']): void;
  /** The most objects that the whole pool, that one key and any group may have. `Infinity` for no limit. */
  capsOf(key: string | undefined): { total: number; key: number; group: number };
  /** The whole pool's figures, or one key's. */
  stats(key?: string): PoolStats;
  /** The factory's latest error, until an object of that key is next lent. Without a key, of any. */
  lastFailure(key?: string): unknown;
  /** The keys and the groups with the most leases and waiters, busiest first. */
  busiest(limit: number): { keys: Load[]; groups: Load[] };
  /**
   * Resolves to what would stop the pool from serving, if anything, without borrowing or queueing.
   * For a keyed pool and no key, only the counts are judged.
   */
  probe(key?: string): Promise<PoolErrorCode | undefined>;
  /** Whether there is neither an idle object nor room for a new one. */
  isSaturated(key?: string): boolean;
  /** Lets the factory hand out this object again while the pool still has it, as a test's fake. */
  allowDuplicate(object: T): void;
}
