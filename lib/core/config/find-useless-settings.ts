import { quote } from '../utils/text.js';
import { defaultEvictionPolicy } from './eviction-policy.js';
import type { ResolvedAbandonedConfig } from './resolve-abandoned-config.js';
import type { ResolvedKeyedPoolConfig, ResolvedPoolConfig } from './resolved-config.interface.js';
import { isUnset } from './value-types.js';

type InForce = Partial<ResolvedPoolConfig & ResolvedKeyedPoolConfig> & ResolvedAbandonedConfig;
type Name = keyof InForce;
/** Options, and why they have no effect if they have none. */
type Rule = [options: Name[], cause: string | false];

const IDLE_LIMITS: Name[] = ['minEvictableIdleTimeMillis', 'softMinEvictableIdleTimeMillis'];
const EVICTION: Name[] = [...IDLE_LIMITS, 'testWhileIdle', 'evictionPolicy'];
/** Off unless someone asked for them, and too important to lose because they were inherited. */
const LEAK_OPTIONS: Name[] = ['removeAbandonedOnMaintenance', 'suspectTimeout'];

function rulesFor(config: InForce): Rule[] {
  const limit = (name: Name) => (Number(config[name]) > 0 ? Number(config[name]) : undefined);
  /** `option` can only act at a point that `other` never lets the pool reach. */
  const behind = (option: Name, other: Name, { orEqual = true, when = true } = {}): Rule => {
    const excess = (limit(option) ?? NaN) - (limit(other) ?? NaN);
    const isBehind = when && (excess > 0 || (orEqual && excess === 0));
    return [[option], isBehind && `${other} is ${excess > 0 ? 'lower' : 'the same'}`];
  };
  const period = config.timeBetweenEvictionRunsMillis ?? Infinity;
  const noMaintenance =
    period <= 0 && `a timeBetweenEvictionRunsMillis of ${period} turns maintenance off`;
  const queueOptions: Name[] = ['maxWaiters', 'maxWaitersPerKey', 'targetWaitMillis'];
  const byLimits = { when: config.evictionPolicy === defaultEvictionPolicy };
  const forAllKeys = { orEqual: false, when: Object.keys(config.perKey ?? {}).length === 0 };
  const reclaims = config.removeAbandonedOnBorrow || config.removeAbandonedOnMaintenance;
  return [
    [[...LEAK_OPTIONS, ...EVICTION], noMaintenance],
    [EVICTION, config.numTestsPerEvictionRun === 0 && 'numTestsPerEvictionRun is 0'],
    [EVICTION, config.maxIdle === 0 && 'maxIdle is 0'],
    [
      ['removeAbandonedTimeout'],
      !reclaims &&
        'the pool reclaims nothing without removeAbandonedOnBorrow or removeAbandonedOnMaintenance',
    ],
    behind('suspectTimeout', 'removeAbandonedTimeout', {
      when: config.removeAbandonedOnMaintenance,
    }),
    [queueOptions, config.blockWhenExhausted === false && 'blockWhenExhausted is false'],
    [['maxWaitersPerKey', 'targetWaitMillis'], config.maxWaiters === 0 && 'maxWaiters is 0'],
    behind('targetWaitMillis', 'maxWaitMillis'),
    behind('maxWaitersPerKey', 'maxWaiters', { orEqual: false }),
    behind('maxPerGroup', 'maxTotal', { orEqual: false }),
    behind('maxIdle', 'maxTotal', { orEqual: false }),
    behind('maxTotalPerKey', 'maxTotal', { orEqual: false }),
    behind('maxIdlePerKey', 'maxTotalPerKey', forAllKeys),
    behind('softMinEvictableIdleTimeMillis', 'minEvictableIdleTimeMillis', byLimits),
    [
      ['softMinEvictableIdleTimeMillis'],
      byLimits.when && config.minIdle === config.maxTotal && 'minIdle is the same as maxTotal',
    ],
    ...IDLE_LIMITS.map((option) => behind(option, 'maxLifetimeMillis', byLimits)),
    behind('validateAfterInactivityMillis', 'maxLifetimeMillis'),
  ];
}

/**
 * One sentence for each option that a pool sets and another makes useless. These are no faults,
 * since a deployment may well switch a feature off and leave its settings.
 *
 * @param inForce The resolved settings.
 * @param own The pool's own settings, as they were given. Defaults are not reported.
 */
export function findUselessSettings(
  inForce: {
    config: ResolvedPoolConfig | ResolvedKeyedPoolConfig;
    abandoned: ResolvedAbandonedConfig;
  },
  own: { config?: unknown; abandoned?: unknown },
): string[] {
  const config = { ...inForce.config, ...inForce.abandoned } as InForce;
  const given: Record<string, unknown> = Object.assign({}, own.config, own.abandoned);
  const isAskedFor = (name: Name) =>
    (!isUnset(given[name]) || LEAK_OPTIONS.includes(name)) &&
    (config[name] === true || typeof config[name] === 'function' || Number(config[name]) > 0);

  const found = new Map<string, string>();
  for (const [options, cause] of rulesFor(config)) {
    for (const name of cause ? options.filter(isAskedFor) : []) {
      if (!found.has(name)) found.set(name, `${name} has no effect, because ${cause}`);
    }
  }
  const { maxTotal = -1, maxTotalPerKey, perKey = {} } = config;
  for (const [key, limits] of Object.entries(given.perKey ? perKey : {})) {
    if (maxTotal < 0 || limits.maxTotal <= maxTotal || limits.maxTotal === maxTotalPerKey) continue;
    const name = `perKey[${quote(key)}].maxTotal`;
    found.set(name, `${name} has no effect, because the pool's maxTotal is lower`);
  }
  return [...found.values()];
}
