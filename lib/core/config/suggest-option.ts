import { closest, distance } from 'fastest-levenshtein';
import { AbandonedConfig } from './abandoned.config.js';
import { GenericKeyedObjectPoolConfig } from './generic-keyed-object-pool.config.js';
import { GenericObjectPoolConfig } from './generic-object-pool.config.js';
import { settingsOf } from './setting.decorator.js';

const HOMES = [
  [AbandonedConfig, 'abandoned'],
  [GenericObjectPoolConfig, 'config'],
  [GenericKeyedObjectPoolConfig, 'the config of a pool with keyed: true'],
] as const;

/** What other pools call our options. Spelling alone would not lead from one to the other. */
const OTHER_POOLS_NAMES = new Map([
  ['max', 'maxTotal'],
  ['maxActive', 'maxTotal'],
  ['maxThreads', 'maxTotal'],
  ['maximumPoolSize', 'maxTotal'],
  ['connectionLimit', 'maxTotal'],
  ['maxPerRoute', 'maxTotalPerKey'],
  ['min', 'minIdle'],
  ['acquireTimeoutMillis', 'maxWaitMillis'],
  ['idleTimeoutMillis', 'softMinEvictableIdleTimeMillis'],
  ['maxWaitingClients', 'maxWaiters'],
  ['maxWait', 'maxWaitMillis'],
  ['removeAbandoned', 'removeAbandonedOnBorrow'],
]);

function nearestName(typed: string, names: string[]): string {
  const equivalent = OTHER_POOLS_NAMES.get(typed);
  if (equivalent && names.includes(equivalent)) return equivalent;
  const folded = names.map((name) => name.toLowerCase());
  const wanted = typed
    .slice(0, 64)
    .toLowerCase()
    .replace(/[^a-z]/g, '');
  const best =
    folded.find((name) => distance(name, wanted) <= 1) ??
    folded.find((name) => name.startsWith(wanted) || wanted.startsWith(name)) ??
    closest(wanted, folded);
  return names[folded.indexOf(best)]!;
}

/** Advice on an option that is not among `names`: it is in the wrong place, or misspelt. */
export function suggestOption(typed: string, names: string[]): string {
  const home = HOMES.find(([{ prototype }]) => settingsOf(prototype).has(typed));
  // A keyed pool has most of what a plain one has, but under other names.
  const isMisplaced = home && !(home[0] === GenericObjectPoolConfig && names.includes('perKey'));
  return isMisplaced ? `It belongs in ${home[1]}` : `Did you mean ${nearestName(typed, names)}?`;
}
