import { waitLimit } from '../../core/config/base-object-pool.config.js';
import { readSettings, throwingFaults } from '../../core/config/read-settings.js';
import {
  type Count,
  type Duration,
  flag,
  type Flag,
  type ValueType,
} from '../../core/config/value-types.js';
import { type BaseGenericObjectPool, PoolConfigError } from '../../core/index.js';
import { describeValue } from '../../core/utils/text.js';
import { keyOption, LOAN_OPTIONS, orFunction } from '../../context/option-types.js';

/** A plain or a keyed pool. */
// oxlint-disable-next-line typescript/no-explicit-any -- a pool found by its name has no known type
export type SqlPool = BaseGenericObjectPool<any, unknown>;

/** Each but `replica` is a value, or a function that is called in the borrower's context. */
export interface DropInOptions {
  /** The key in a keyed pool. Default: the key of the innermost call that uses the same pool. */
  key?: string | (() => string | undefined);
  /** Replaces the pool's `maxWaitMillis`. */
  maxWaitMillis?: Duration | (() => Duration | undefined);
  /** A higher one is served first. Default: the running call's. */
  priority?: Count | (() => Count | undefined);
  /** Groups get fair shares of the pool. Default: the running call's. */
  group?: string | (() => string | undefined);
  /** Sends its statements to one of the pool's `readReplicas`, as `@UseReplica()` does. */
  replica?: Flag | undefined;
}

export function readDropInOptions<Options extends DropInOptions>(
  maker: string,
  pool: SqlPool,
  options: Options | undefined,
  ownTypes: [string, ValueType][] = [],
): Options {
  if (!(pool as Partial<SqlPool> | undefined)?.internals) {
    throw new PoolConfigError(undefined, [
      `${maker}() was given ${describeValue(pool)}, but needs the pool itself, as from getPoolToken()`,
    ]);
  }
  const types = new Map([
    ...LOAN_OPTIONS,
    ['maxWaitMillis', orFunction(waitLimit)],
    ['replica', flag],
    ...ownTypes,
  ]);
  return throwingFaults(pool.name, (faults) => {
    const key = keyOption(options);
    if (key && !pool.internals.isKeyed)
      faults.push(`${maker}() gives a key, but the pool is not keyed`);
    return { ...readSettings(types, options, faults), key } as Options;
  });
}
