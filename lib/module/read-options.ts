import {
  DEFAULT_CLOSE_TIMEOUT_MILLIS,
  DEFAULT_POOL_NAME,
} from '../core/base-generic-object-pool.js';
import { waitLimit } from '../core/config/base-object-pool.config.js';
import { readSettings, throwingFaults } from '../core/config/read-settings.js';
import { describeFault, settingsOf } from '../core/config/setting.decorator.js';
import {
  anything,
  callback,
  flag,
  matching,
  record,
  string,
  type ValueType,
} from '../core/config/value-types.js';
import {
  AbandonedConfig,
  GenericKeyedObjectPoolConfig,
  GenericObjectPoolConfig,
} from '../core/index.js';
import type { AsyncPoolDefinition, PoolSettings } from './interfaces/pool-definition.interface.js';
import type { PoolModuleOptions } from './interfaces/pool-module-options.interface.js';

const list = matching('an array', Array.isArray);
const budget = matching(
  'a PoolBudget, such as redisBudget() returns',
  // An array has a join() too.
  (value) => !Array.isArray(value) && typeof (value as PoolSettings['budget'])?.join === 'function',
);
const types = (table: Record<string, ValueType>) => new Map(Object.entries(table));

const MODULE_OPTIONS = types({ defaults: record, pools: list, shutdownTimeoutMillis: waitLimit });
const DEFAULTS = {
  config: GenericObjectPoolConfig,
  keyedConfig: GenericKeyedObjectPoolConfig,
  abandoned: AbandonedConfig,
};
const DEFAULT_GROUPS = types({ config: record, keyedConfig: record, abandoned: record });
const POOL_SETTINGS = types({
  name: string,
  imports: list,
  factory: anything,
  config: anything,
  abandoned: anything,
  keyed: flag,
  failFast: flag,
  budget,
  readReplicas: anything,
});
const ASYNC_DEFINITION = types({ name: string, imports: list, inject: list, useFactory: callback });

export interface AppSettings extends Omit<PoolModuleOptions, 'shutdownTimeoutMillis'> {
  shutdownTimeoutMillis: number;
}

/** Checks the defaults too, as there may be no pool yet that would. */
export function readModuleOptions(options: PoolModuleOptions | undefined): AppSettings {
  return throwingFaults(undefined, (faults) => {
    const settings = readSettings(MODULE_OPTIONS, options, faults);
    const groups = readSettings(DEFAULT_GROUPS, settings.defaults, faults, 'defaults');
    for (const [name, { prototype }] of Object.entries(DEFAULTS)) {
      readSettings(settingsOf(prototype), groups[name], faults, `defaults.${name}`);
    }
    return { shutdownTimeoutMillis: DEFAULT_CLOSE_TIMEOUT_MILLIS, ...settings };
  });
}

/** The settings that the module acts on. The pool checks the rest. */
export interface OwnSettings extends Pick<PoolSettings, 'budget' | 'readReplicas'> {
  keyed?: boolean;
  failFast?: boolean;
}

export function readOwnSettings(settings: PoolSettings, faults: string[]): OwnSettings {
  return readSettings(POOL_SETTINGS, settings, faults);
}

export function checkAsyncDefinition(name: string, definition: AsyncPoolDefinition): void {
  throwingFaults(name, (faults) => {
    readSettings(ASYNC_DEFINITION, definition, faults);
    if (!definition.useFactory) faults.push(describeFault('useFactory', undefined, callback));
  });
}

export function checkDefinitions(definitions: unknown): void {
  throwingFaults(undefined, (faults) => {
    if (!Array.isArray(definitions)) return faults.push(describeFault('pools', definitions, list));
    definitions.forEach((definition: { name?: unknown }, index) => {
      const at = `pools[${index}]`;
      if (!record.parse(definition)) faults.push(describeFault(at, definition, record));
      else if (!string.parse(definition.name ?? DEFAULT_POOL_NAME)) {
        faults.push(describeFault(`${at}.name`, definition.name, string));
      }
    });
  });
}
