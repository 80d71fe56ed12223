import { isUnset, record } from './value-types.js';

/**
 * Lays changes over a pool's own settings. An unset value changes nothing, `null` removes a setting,
 * and `perKey` is merged key by key. What is not an object is passed on, for the check to refuse.
 */
export function mergeChanges(own: unknown, changes: unknown, depth = 0): unknown {
  if (!record.parse(changes)) return changes;
  const merged = new Map(Object.entries(own ?? {}));
  const entries = Object.entries(changes as object);
  // A key's limits have two spellings, and the change may use the other one.
  for (const [name, value] of depth === 2 ? entries : []) {
    if (value !== null && isUnset(value)) continue;
    for (const spelling of [name.replace(/PerKey$/, ''), `${name}PerKey`]) merged.delete(spelling);
  }
  for (const [name, value] of entries) {
    const isNested = depth === 1 || (depth === 0 && name === 'perKey');
    if (value === null && merged.has(name)) merged.delete(name);
    else if (!isUnset(value))
      merged.set(name, isNested ? mergeChanges(merged.get(name), value, depth + 1) : value);
    else if (!merged.has(name) && !isNested) merged.set(name, undefined);
  }
  return Object.fromEntries(merged);
}
