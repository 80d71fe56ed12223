import { waitLimit } from '../core/config/base-object-pool.config.js';
import { anything, integer, string, type ValueType } from '../core/config/value-types.js';

/** Lets an option be a function, which is asked for the value at each call. */
export function orFunction(type: ValueType): ValueType {
  return {
    allowed: `${type.allowed}, or a function that gives one`,
    parse: (value) => (typeof value === 'function' ? value : type.parse(value)),
  };
}

/** The options of everything that borrows on behalf of the running call. */
export const LOAN_OPTIONS: readonly [string, ValueType][] = [
  ['key', anything],
  ['maxWaitMillis', waitLimit],
  ['priority', orFunction(integer)],
  ['group', orFunction(string)],
];

/** A key that a lookup failed to find must be refused by the pool, not pass for unset and inherit. */
export function keyOption<Key>(options: { key?: Key } | undefined): Key | '' | undefined {
  return Object.hasOwn(options ?? {}, 'key') ? (options!.key ?? '') : undefined;
}
