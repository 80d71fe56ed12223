import { closest, distance } from 'fastest-levenshtein';
import { AbandonedConfig } from './abandoned.config.js';
import { GenericKeyedObjectPoolConfig } from './generic-keyed-object-pool.config.js';
import { GenericObjectPoolConfig } from './generic-object-pool.config.js';
import { type Equivalent, equivalentOf, foldName } from './other-pools-options.js';
import { settingsOf } from './setting.decorator.js';

const HOMES = [
  [AbandonedConfig, 'abandoned'],
  [GenericObjectPoolConfig, 'config'],
  [GenericKeyedObjectPoolConfig, 'the config of a pool with keyed: true'],
] as const;

const BESIDE_CONFIG = ['config', 'abandoned', 'budget', 'keyed', 'failFast'];

function homeOf(option: string): string | undefined {
  const folded = foldName(option);
  return HOMES.find(([{ prototype }]) =>
    [...settingsOf(prototype).keys()].some((name) => foldName(name) === folded),
  )?.[1];
}

/** The one of `names` that is `option`. A keyed pool has a plain one's sizes under other names. */
function localName(option: string, names: string[]): string | undefined {
  const folded = foldName(option);
  const perKey = folded === 'initialsize' ? 'minidleperkey' : `${folded}perkey`;
  const find = (wanted: string) => names.find((name) => foldName(name) === wanted);
  return find(folded) ?? find(perKey);
}

function nearestName(typed: string, names: string[]): string {
  const folded = names.map(foldName);
  const wanted = foldName(typed);
  const best =
    folded.find((name) => distance(name, wanted) <= 1) ??
    folded.find((name) => name.startsWith(wanted) || wanted.startsWith(name)) ??
    closest(wanted, folded);
  return names[folded.indexOf(best)]!;
}

function translate({ option, convert, note }: Equivalent, value: unknown, names: string[]) {
  // Such a note would be wrong advice among, say, a factory's own options.
  if (!option) return names.includes('maxWaitMillis') && names.includes('lifo') ? note : undefined;
  const local = localName(option, names);
  const converted = convert?.(value);
  const advice = [
    !local && `It belongs in ${homeOf(option)}`,
    converted !== undefined && `Write ${local ?? option}: ${converted}`,
    note,
  ].filter(Boolean);
  return `Did you mean ${local ?? option}? ${advice.join('. ')}`.trimEnd();
}

/**
 * Advice on an option that is not among `names`: it is another pool's, in the wrong place, or
 * misspelt. Of its value, only a number or a flag is ever repeated.
 */
export function suggestOption(typed: string, names: string[], value?: unknown): string {
  const local = localName(typed, names);
  if (local) return `Did you mean ${local}?`;
  const equivalent = equivalentOf(typed);
  const advice = equivalent && translate(equivalent, value, names);
  if (advice) return advice;
  if (BESIDE_CONFIG.includes(typed) && !names.includes('factory'))
    return "It belongs beside the pool's other settings, not inside them";
  const home = homeOf(typed);
  return home ? `It belongs in ${home}` : `Did you mean ${nearestName(typed, names)}?`;
}
