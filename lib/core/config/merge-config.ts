import type { PooledObjectHooks } from '../interfaces/pooled-object-factory.interface.js';
import { readConfig } from './read-config.js';
import { defaultsOf, type Settings } from './read-settings.js';
import { settingsOf } from './setting.decorator.js';
import { isUnset } from './value-types.js';

const TEST_SWITCHES = ['testOnCreate', 'testOnBorrow', 'testOnReturn', 'testWhileIdle'];

/** Where a pool's settings come from, weakest first. */
export interface ConfigSources {
  factory: (PooledObjectHooks<never> & { defaults?: unknown; keyed?: boolean }) | undefined;
  inherited: unknown;
  own: unknown;
}

/** Lays the factory's, the app's and the pool's own settings over the built-in defaults. */
export function mergeConfig(
  configClass: { prototype: object },
  { factory, inherited, own }: ConfigSources,
  faults: string[],
): Settings {
  const ownSettings = readLayer(configClass, own, faults, 'config');
  const merged = defaultsOf(configClass);
  for (const layer of [
    readLayer(configClass, factory?.defaults, faults, 'factory.defaults'),
    readLayer(configClass, inherited, faults, 'defaults'),
    ownSettings,
  ]) {
    // Whoever sets testOnBorrow means every borrow or none, whatever window they inherited.
    if ('testOnBorrow' in layer) merged.validateAfterInactivityMillis = -1;
    Object.assign(merged, layer);
  }
  if (!factory?.validate) switchOffTests(merged, ownSettings, faults);
  return merged;
}

/** A faulty option becomes `NaN`, as a default in its place could look like a second fault. */
function readLayer(
  configClass: { prototype: object },
  input: unknown,
  faults: string[],
  path: string,
): Settings {
  const types = settingsOf(configClass.prototype);
  const settings = readConfig(configClass, input, faults, path);
  for (const [name, value] of Object.entries(input ?? {})) {
    if (types.has(name) && !isUnset(value)) settings[name] ??= NaN;
  }
  return settings;
}

function switchOffTests(merged: Settings, own: Settings, faults: string[]): void {
  const switchOff = (name: string, off: unknown) => {
    if ((own[name] ?? off) !== off) {
      faults.push(`config.${name} is set, but the factory has no validate()`);
    }
    merged[name] = off;
  };
  for (const name of TEST_SWITCHES) switchOff(name, false);
  switchOff('validateAfterInactivityMillis', -1);
}
