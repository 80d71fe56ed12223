import { isUnset, record } from './value-types.js';

/**
 * Lays changes over a pool's own settings. An unset value changes nothing, `null` removes a setting,
 * and `perKey` is merged key by key. What is not an object is passed on, for the check to refuse.
 */
export function mergeChanges(own: unknown, changes: unknown, depth = 0): unknown {
  if (!record.parse(changes)) return changes;
  const merged = new Map(Object.entries(own ?? {}));
  for (const [name, value] of Object.entries(changes as object)) {
    // A key's limits have two spellings, and the change may use the other one.
    if (depth === 2 && (value === null || !isUnset(value))) {
      for (const spelling of [name.replace(/PerKey$/, ''), `${name}PerKey`])
        merged.delete(spelling);
    }
    const isNested = depth === 1 || (depth === 0 && name === 'perKey');
    if (value === null && merged.has(name)) merged.delete(name);
    else if (!isUnset(value))
      merged.set(name, isNested ? mergeChanges(merged.get(name), value, depth + 1) : value);
    else if (!merged.has(name) && !isNested) merged.set(name, undefined);
  }
  return Object.fromEntries(merged);
}
