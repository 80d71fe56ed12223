import { PoolConfigError } from '../errors/pool-config.error.js';
import { quote } from '../utils/text.js';
import { describeFault, settingsOf } from './setting.decorator.js';
import { suggestOption } from './suggest-option.js';
import { isUnset, record, type ValueType } from './value-types.js';

export type Settings = Record<string, unknown>;
export type SettingTypes = ReadonlyMap<string, ValueType>;

/** Parses the options that `input` sets, and adds what is wrong with them to `faults`. */
export function readSettings(
  types: SettingTypes,
  input: unknown,
  faults: string[],
  path = '',
): Settings {
  return collectSettings(types, input, faults, path);
}

/** As `readSettings`. If a validator has run, `invalid` has the options that it refused. */
export function collectSettings(
  types: SettingTypes,
  input: unknown,
  faults: string[],
  path: string,
  invalid?: ReadonlyMap<string, unknown>,
): Settings {
  const settings: Settings = {};
  if (isUnset(input)) return settings;
  if (!record.parse(input)) {
    faults.push(describeFault(path || 'The settings value', input, record));
    return settings;
  }
  const prefix = path && `${path}.`;
  for (const [name, value] of Object.entries(input as Settings)) {
    const type = types.get(name);
    if (!type) {
      // Text stays out of the message: a misplaced option is often a password.
      const advice = suggestOption(name, [...types.keys()], value);
      faults.push(`${quote(prefix + name)} is not an option. ${advice}`);
    } else if (!isUnset(value)) {
      const parsed = type.parse(value);
      if (invalid ? invalid.has(name) : parsed === undefined)
        faults.push(describeFault(prefix + name, value, type));
      else settings[name] = parsed;
    }
  }
  return settings;
}

/** The parsed defaults of a config class. */
export function defaultsOf({ prototype }: { prototype: object }): Settings {
  const defaults: Settings = {};
  for (const [name, type] of settingsOf(prototype)) {
    const value = (prototype as Settings)[name];
    if (value !== undefined) defaults[name] = type.parse(value);
  }
  return defaults;
}

/** Runs `read`, and throws all the faults that it collects as one error. */
export function throwingFaults<T>(pool: string | undefined, read: (faults: string[]) => T): T {
  const faults: string[] = [];
  const result = read(faults);
  if (faults.length > 0) throw new PoolConfigError(pool, faults);
  return result;
}

/** Parses one option that is given to a call rather than in a config. */
export function readOption<T>(pool: string, name: string, value: unknown, type: ValueType<T>) {
  if (isUnset(value)) return undefined;
  const parsed = type.parse(value);
  if (parsed === undefined) throw new PoolConfigError(pool, [describeFault(name, value, type)]);
  return parsed;
}
