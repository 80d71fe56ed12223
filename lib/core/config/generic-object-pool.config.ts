import { BaseObjectPoolConfig } from './base-object-pool.config.js';
import { Setting } from './setting.decorator.js';
import { count, type Count } from './value-types.js';

/** The settings of a `GenericObjectPool`. A plain object with the same options works as well. */
export class GenericObjectPoolConfig extends BaseObjectPoolConfig {
  /** The cap on objects being made, idle, lent and being destroyed. Default: 8. */
  @Setting(count(1, 'no limit'), 8)
  maxTotal?: Count | undefined;

  /** An object returned while this many are idle is destroyed. Default: `maxTotal`. */
  @Setting(count(0, 'no limit'))
  maxIdle?: Count | undefined;

  /** How many idle objects maintenance keeps ready. Default: 0. */
  @Setting(count(0), 0)
  minIdle?: Count | undefined;

  /** How many objects `preparePool()` makes, which Nest calls at start-up. Default: `minIdle`. */
  @Setting(count(0))
  initialSize?: Count | undefined;

  constructor(settings?: GenericObjectPoolConfig) {
    super();
    Object.assign(this, settings);
  }
}
