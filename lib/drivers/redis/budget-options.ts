import { readSettings } from '../../core/config/read-settings.js';
import {
  count,
  type Count,
  type Duration,
  flag,
  type Flag,
  isUnset,
  millis,
  record,
  type ValueType,
} from '../../core/config/value-types.js';
import { PoolConfigError } from '../../core/errors/pool-config.error.js';
import type { RedisConnectionOptions } from './redis-options.js';

export interface RedisBudgetOptions {
  /** Pools that give the same name, on the same Redis, share one cap. */
  name: string;
  /** The most objects that those pools may have together. If they disagree, the lowest holds. */
  maxTotal: Count;
  /** Without Redis, destroy every object before its permit could lapse. Default: false. */
  strict?: Flag | undefined;
  /** How long permits last without renewal, and so how long a dead instance keeps them. Default: 15 s. */
  permitLifeMillis?: Duration | undefined;
  /** With more busy instances than permits, how long each keeps one. Default: 2 s. */
  turnMillis?: Duration | undefined;
  /** Options of ioredis to go with a URL, as in the second argument of `redisFactory`. */
  redisOptions?: RedisConnectionOptions;
}

export interface BudgetSettings {
  name: string;
  maxTotal: number;
  strict: boolean;
  permitLifeMillis: number;
  turnMillis: number;
  redisOptions?: RedisConnectionOptions;
}

const DEFAULTS = { strict: false, permitLifeMillis: 15_000, turnMillis: 2000 };

const name: ValueType<string> = {
  allowed: 'text of up to 200 characters',
  parse: (value) =>
    typeof value === 'string' && value.length <= 200
      ? value.trim().replace(/^(["'])\s*(.*?)\s*\1$/, '$2')
      : undefined,
};

const TYPES = new Map<string, ValueType>([
  ['name', name],
  ['maxTotal', count(1)],
  ['strict', flag],
  ['permitLifeMillis', millis(1000)],
  ['turnMillis', millis(100)],
  ['redisOptions', { allowed: 'an object', parse: (value) => record.parse(value) }],
]);

export function readBudgetOptions(options: RedisBudgetOptions | undefined): BudgetSettings {
  const faults: string[] = [];
  const settings = readSettings(TYPES, options, faults, 'budget');
  for (const required of ['name', 'maxTotal'] as const) {
    if (isUnset(options?.[required])) faults.push(`budget.${required} is required`);
  }
  if (faults.length > 0) {
    throw new PoolConfigError((settings.name as string | undefined) ?? 'redisBudget', faults);
  }
  return { ...DEFAULTS, ...settings } as BudgetSettings;
}
