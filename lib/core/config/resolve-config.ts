import { quote } from '../utils/text.js';
import {
  GenericKeyedObjectPoolConfig,
  type KeyLimits,
} from './generic-keyed-object-pool.config.js';
import { GenericObjectPoolConfig } from './generic-object-pool.config.js';
import { type ConfigSources, mergeConfig } from './merge-config.js';
import { readSettings, type Settings } from './read-settings.js';
import type {
  Resolved,
  ResolvedKeyedPoolConfig,
  ResolvedPoolConfig,
} from './resolved-config.interface.js';
import { settingsOf } from './setting.decorator.js';
import { orInfinity, type ValueType } from './value-types.js';

const KEY_LIMITS = ['maxTotal', 'maxIdle', 'minIdle', 'maxWaiters'] as const;

/** Reports the first of `ceilings` that the option `floor` exceeds. */
function checkFits(config: Settings, floor: string, ceilings: string[], faults: string[], at = '') {
  const size = Number(config[floor]);
  const ceiling = ceilings.find((name) => size > orInfinity(Number(config[name])));
  if (!ceiling) return;
  faults.push(
    `${at}${floor} is ${size}, but must not exceed ${ceiling} (${Number(config[ceiling])})`,
  );
}

export function resolvePoolConfig(sources: ConfigSources, faults: string[]): ResolvedPoolConfig {
  if (sources.factory?.keyed) faults.push('The factory needs a key, so its pool must be keyed');
  const config = mergeConfig(GenericObjectPoolConfig, sources, faults);
  config.maxIdle ??= config.maxTotal;
  checkFits(config, 'minIdle', ['maxTotal', 'maxIdle'], faults);
  checkFits(config, 'initialSize', ['maxTotal', 'maxIdle'], faults);
  config.initialSize ??= config.minIdle;
  return config as ResolvedPoolConfig;
}

export function resolveKeyedPoolConfig(sources: ConfigSources, faults: string[]) {
  const config = mergeConfig(GenericKeyedObjectPoolConfig, sources, faults);
  checkFits(config, 'minIdlePerKey', ['maxTotal', 'maxTotalPerKey', 'maxIdlePerKey'], faults);
  // Without a prototype, a key such as "constructor" finds no override.
  const perKey: Record<string, Resolved<KeyLimits>> = Object.create(null);
  for (const [key, overrides] of Object.entries(config.perKey ?? {})) {
    perKey[key] = resolveKeyLimits(config, overrides, faults, `perKey[${quote(key)}]`);
  }
  config.perKey = Object.freeze(perKey);
  config.maxIdlePerKey ??= config.maxTotalPerKey;
  return config as ResolvedKeyedPoolConfig;
}

function resolveKeyLimits(config: Settings, overrides: unknown, faults: string[], path: string) {
  const poolTypes = settingsOf(GenericKeyedObjectPoolConfig.prototype);
  const types = new Map<string, ValueType>();
  for (const name of KEY_LIMITS) {
    const type = poolTypes.get(`${name}PerKey`)!;
    types.set(name, type).set(`${name}PerKey`, type);
  }
  const own = readSettings(types, overrides, faults, path);
  const limits: Settings = {};
  for (const name of KEY_LIMITS) {
    limits[name] = own[name] ?? own[`${name}PerKey`] ?? config[`${name}PerKey`];
  }
  limits.maxIdle ??= limits.maxTotal;
  const total = "the pool's maxTotal";
  const sizes = { ...limits, [total]: config.maxTotal };
  checkFits(sizes, 'minIdle', ['maxTotal', 'maxIdle', total], faults, `${path}.`);
  return Object.freeze(limits) as Resolved<KeyLimits>;
}

/** The limits of one key. The one key of a plain pool has the pool's own. */
export function limitsOf(
  config: ResolvedPoolConfig | ResolvedKeyedPoolConfig,
  key: string | undefined,
): Resolved<KeyLimits> {
  if (!('perKey' in config)) return config;
  return (
    config.perKey[key!] ?? {
      maxTotal: config.maxTotalPerKey,
      maxIdle: config.maxIdlePerKey,
      minIdle: config.minIdlePerKey,
      maxWaiters: config.maxWaitersPerKey,
    }
  );
}
