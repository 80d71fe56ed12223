import { waitLimit } from '../../core/config/base-object-pool.config.js';
import { readSettings, throwingFaults } from '../../core/config/read-settings.js';
import { anything, callback, flag, type ValueType } from '../../core/config/value-types.js';
import { describeValue } from '../../core/utils/text.js';
import type { UsePooledOptions } from '../use-pooled-options.interface.js';

/** One pool that a call uses, with its options parsed. */
export interface PoolUse extends Pick<UsePooledOptions, 'key' | 'invalidateOn'> {
  readonly name: string;
  readonly isolated?: boolean;
  readonly exclusive?: boolean;
  readonly maxWaitMillis?: number;
}

/** All that is known about a call before it starts. */
export interface CallPlan {
  /** Names the holder, as in `OrdersService.find`. */
  readonly label: string;
  /** In name order, so that two calls cannot each hold what the other waits for. */
  readonly uses: readonly PoolUse[];
  /** Whether the method sends its own reply, when it runs as a route handler. */
  readonly repliesItself?: boolean;
}

const OPTION_TYPES = new Map<string, ValueType>([
  ['key', anything],
  ['isolated', flag],
  ['exclusive', flag],
  ['maxWaitMillis', waitLimit],
  ['invalidateOn', callback],
]);

export function readPoolUse(name: string, options: UsePooledOptions | undefined): PoolUse {
  return throwingFaults(String(name), (faults) => {
    if (typeof name !== 'string') faults.push(`The name is ${describeValue(name)}, not a string`);
    // A key that a lookup failed to find must be refused by the pool, not pass for unset and inherit.
    const key = Object.hasOwn(options ?? {}, 'key') ? (options!.key ?? '') : undefined;
    return { ...readSettings(OPTION_TYPES, options, faults), name, key };
  });
}
