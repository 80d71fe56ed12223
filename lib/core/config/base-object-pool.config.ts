import { defaultEvictionPolicy, type EvictionPolicy } from './eviction-policy.js';
import { Setting } from './setting.decorator.js';
import { callback, count, flag, integer, millis } from './value-types.js';
import type { Count, Duration, Flag } from './value-types.js';

export const waitLimit = millis(0, 'no limit');

/** The options that plain and keyed pools share. */
export abstract class BaseObjectPoolConfig {
  /** Lend the most recently returned object first. It does not change the order of borrowers. */
  @Setting(flag, true)
  lifo?: Flag | undefined;

  /** Queue when the pool is full. If `false`, such a borrow fails with `POOL_EXHAUSTED`. */
  @Setting(flag, true)
  blockWhenExhausted?: Flag | undefined;

  /** One deadline for queueing, create, activate and validate. 0 never queues. Default: 30 s. */
  @Setting(waitLimit, '30s')
  maxWaitMillis?: Duration | undefined;

  /** How many borrowers may queue. The next fails with `POOL_QUEUE_FULL`. Default: no limit. */
  @Setting(count(0, 'no limit'), -1)
  maxWaiters?: Count | undefined;

  /** Once waits have stayed above this for a while, refuse with `POOL_OVERLOADED`. Default: off. */
  @Setting(millis(1, 'off'), -1)
  targetWaitMillis?: Duration | undefined;

  /** The most objects that the borrowers of one `group` may hold at once. Default: no limit. */
  @Setting(count(1, 'no limit'), -1)
  maxPerGroup?: Count | undefined;

  /** While creates fail, make one attempt at a time, with a pause that grows to this. Default: off. */
  @Setting(millis(1, 'off'), -1)
  createBackoffMillis?: Duration | undefined;

  /** Validate each new object. */
  @Setting(flag, false)
  testOnCreate?: Flag | undefined;

  /** Validate an object before lending it. */
  @Setting(flag, false)
  testOnBorrow?: Flag | undefined;

  /** Validate an object when it comes back. */
  @Setting(flag, false)
  testOnReturn?: Flag | undefined;

  /** Validate idle objects during maintenance. */
  @Setting(flag, false)
  testWhileIdle?: Flag | undefined;

  /** Validate on borrow, but only an object that has been idle this long. Default: off. */
  @Setting(millis(0, 'off'), -1)
  validateAfterInactivityMillis?: Duration | undefined;

  /** Evict an object idle for this long, even below `minIdle`. Default: never. */
  @Setting(millis(0, 'never'), -1)
  minEvictableIdleTimeMillis?: Duration | undefined;

  /** Evict an object idle for this long, down to `minIdle`. Default: 30 min. */
  @Setting(millis(0, 'never'), '30m')
  softMinEvictableIdleTimeMillis?: Duration | undefined;

  /** How many idle objects one run looks at; `-n` means one in `n`. Default: all. */
  @Setting(integer, -1)
  numTestsPerEvictionRun?: Count | undefined;

  /** Decides which idle objects to evict, in place of the two idle limits. */
  @Setting(callback, defaultEvictionPolicy)
  evictionPolicy?: EvictionPolicy;

  /** The maintenance period. -1 stops all background work. Default: what the other options need. */
  @Setting(millis(0, 'no background work'))
  timeBetweenEvictionRunsMillis?: Duration | undefined;

  /** Retire an object at 75 to 100% of this age, though never while lent. Default: never. */
  @Setting(millis(1, 'no limit'), -1)
  maxLifetimeMillis?: Duration | undefined;

  /** Retire an object after this many borrows. Default: never. */
  @Setting(count(1, 'no limit'), -1)
  maxUses?: Count | undefined;

  /** The time limit of the factory's `create`. Default: 30 s. */
  @Setting(millis(1, 'no limit'), '30s')
  createTimeoutMillis?: Duration | undefined;

  /** The time limit of each other factory hook. Default: 5 s. */
  @Setting(millis(1, 'no limit'), '5s')
  hookTimeoutMillis?: Duration | undefined;
}
