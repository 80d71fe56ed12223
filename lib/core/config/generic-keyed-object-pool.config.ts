import { BaseObjectPoolConfig } from './base-object-pool.config.js';
import { Setting } from './setting.decorator.js';
import { count, type Count, record } from './value-types.js';

/** One key's own limits. Each defaults to the pool's option of that name with `PerKey` added. */
export interface KeyLimits {
  maxTotal?: Count | undefined;
  maxIdle?: Count | undefined;
  minIdle?: Count | undefined;
  maxWaiters?: Count | undefined;
}

/** The settings of a `GenericKeyedObjectPool`. A plain object with the same options works as well. */
export class GenericKeyedObjectPoolConfig extends BaseObjectPoolConfig {
  /** The cap on objects of all keys together. Default: 64. */
  @Setting(count(1, 'no limit'), 64)
  maxTotal?: Count | undefined;

  /** The cap on one key's objects. Default: 8. */
  @Setting(count(1, 'no limit'), 8)
  maxTotalPerKey?: Count | undefined;

  /** An object returned while this many of its key are idle is destroyed. Default: the key's cap. */
  @Setting(count(0, 'no limit'))
  maxIdlePerKey?: Count | undefined;

  /** How many idle objects maintenance keeps ready for each key in use. Default: 0. */
  @Setting(count(0), 0)
  minIdlePerKey?: Count | undefined;

  /** How many borrowers may queue for one key. Default: no limit. */
  @Setting(count(0, 'no limit'), -1)
  maxWaitersPerKey?: Count | undefined;

  /** Other limits for particular keys. A limit's name may keep its `PerKey` ending. */
  @Setting(record)
  perKey?: Record<
    string,
    KeyLimits & { [Name in keyof KeyLimits as `${Name}PerKey`]?: Count | undefined }
  >;

  constructor(settings?: GenericKeyedObjectPoolConfig) {
    super();
    Object.assign(this, settings);
  }
}
