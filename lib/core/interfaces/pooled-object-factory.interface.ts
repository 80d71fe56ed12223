import type { GenericKeyedObjectPoolConfig } from '../config/generic-keyed-object-pool.config.js';
import type { GenericObjectPoolConfig } from '../config/generic-object-pool.config.js';
import type { SqlActivity, StatementCacheStats } from './pool-stats.interface.js';
import type { SessionHooks } from './session-hooks.interface.js';

/**
 * Why an object is being destroyed.
 *
 * - `abandoned`: taken from a holder that kept it too long or was revoked, and may still be using it.
 * - `cleared`: removed by `clear()`.
 * - `closed`: the pool or the app is closing. Past the time limit, its holder may still be using it.
 * - `evicted`: idle for too long, or idle while another key needed its slot.
 * - `expired`: past `maxLifetimeMillis` or `maxUses`.
 * - `invalid`: it died, was invalidated or failed a hook.
 * - `surplus`: returned while `maxIdle` objects were idle, or above a cap that was lowered.
 */
export type DestroyReason =
  'abandoned' | 'cleared' | 'closed' | 'evicted' | 'expired' | 'invalid' | 'surplus';

/** One object, or it and every other of its key that was made before now. */
export type RetireScope = 'object' | 'all';

/** Some of an object's methods: their names, or a test of one call. */
export type MethodList<T> =
  readonly (keyof T)[] | ((name: PropertyKey, args: readonly unknown[]) => boolean);

export interface CreateContext {
  /** Aborts if the pool gives up on the create, as after `createTimeoutMillis`. Never aborts later. */
  readonly signal: AbortSignal;
  /** Reports that the object has died, whether idle or lent. Safe to call at any time, repeatedly. */
  readonly invalidate: (cause?: unknown) => void;
  /** Reports that the object must not be lent again. Unlike with `invalidate`, a holder carries on. */
  readonly retire: (scope?: RetireScope) => void;
}

export interface KeyedCreateContext extends CreateContext {
  readonly key: string;
}

/** The optional steps in an object's life. One that returns no promise costs no promise or timer. */
export interface PooledObjectHooks<T extends object> {
  /**
   * Called once for each object, even a dead one. Without this hook the pool calls the object's own
   * dispose or close method, and takes its `error`, `close`, `end` and `exit` events for its death.
   */
  destroy?(object: T, reason: DestroyReason): unknown;
  /** Tells whether the object still works. Throwing counts as `false`. */
  validate?(object: T): boolean | Promise<boolean>;
  /** Readies the object for a borrower. If it fails, the object is destroyed. */
  activate?(object: T): unknown;
  /** Resets the object after use. If it fails, the object is destroyed. */
  passivate?(object: T): unknown;
  /**
   * Tells whether an error that the object gave its holder means that it must not be lent again,
   * whether or not the holder catches it. It hears of calls through a handle, and of failed `use()`s.
   */
  // oxlint-disable-next-line typescript/no-explicit-any -- as in a promise's catch()
  retireOn?(error: any, object: T): RetireScope | false | undefined;
  /**
   * When the object last showed that it works, as a `performance.now()` time. With it,
   * `validateAfterInactivityMillis` also counts the time that a holder left the object unused.
   */
  lastActiveAt?(object: T): number;
  /** The object's own ways to close. Calling one through a handle invalidates the lease. */
  closeMethods?: readonly (keyof T)[];
  /**
   * The methods that return a promise, which reject in place of throwing once the lease has ended.
   * Without this list the pool goes by `async` and by what each method has returned before.
   */
  promiseMethods?: MethodList<T>;
  /**
   * The methods whose last argument, if it is a function, is an error-first callback. Such a call
   * holds the lease until it calls back. Without this list the pool has to guess; `[]` says none.
   */
  callbackMethods?: MethodList<T>;
  /** Marks database connections, whose metrics get OpenTelemetry's `db.client.connection` names. */
  database?: boolean;
  /** @internal The methods that send nothing, and return what will. They work on a dead object. */
  builderMethods?: readonly (keyof T)[];
  /** @internal */
  session?: SessionHooks<T>;
  /** @internal What transactions and drop-ins need of a SQL driver. */
  dialect?: unknown;
  /** @internal What the test sandbox needs of one. */
  sandbox?: unknown;
  /** @internal What read replicas need of it. A test's fake has none. */
  replication?: unknown;
  /** @internal What a connection that was lent at `lentAt` is doing. */
  activityOf?(object: T, lentAt: number, now: number): SqlActivity | undefined;
  /** @internal The live counts, which `stats()` copies. */
  statementCache?: StatementCacheStats;
  /** @internal Called once by each pool that is made with this factory. */
  initPool?(pool: unknown): void;
}

/** Makes and looks after the objects of a `GenericObjectPool`. */
export interface PooledObjectFactory<T extends object> extends PooledObjectHooks<T> {
  create(context: CreateContext): T | Promise<T>;
  /** Settings that suit this resource. The app's defaults and the pool's own override them. */
  defaults?: Partial<GenericObjectPoolConfig>;
}

/** Makes and looks after the objects of a `GenericKeyedObjectPool`. */
export interface KeyedPooledObjectFactory<T extends object> extends PooledObjectHooks<T> {
  create(context: KeyedCreateContext): T | Promise<T>;
  /** Settings that suit this resource. The app's defaults and the pool's own override them. */
  defaults?: Partial<GenericKeyedObjectPoolConfig>;
  /** Marks a factory that cannot work without a key, so that its pool is keyed without being told. */
  keyed?: boolean;
}
