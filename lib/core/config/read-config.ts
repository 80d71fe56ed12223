import { validateSync } from 'class-validator';
import { collectSettings, type Settings } from './read-settings.js';
import { settingsOf } from './setting.decorator.js';
import { isUnset, record } from './value-types.js';

/** What class-validator finds wrong with each of `settings`, by the rules of a class. */
function violations(prototype: object, settings: Settings): Map<string, string[]> {
  if (Object.keys(settings).length === 0) return new Map();
  const errors = validateSync(Object.assign(Object.create(prototype) as object, settings));
  return new Map(
    errors
      .filter(({ property }) => Object.hasOwn(settings, property))
      .map(({ property, constraints }) => [property, Object.values(constraints ?? {})]),
  );
}

/** Parses the options that `input` sets, which class-validator checks by a config class's rules. */
export function readConfig(
  { prototype }: { prototype: object },
  input: unknown,
  faults: string[],
  path: string,
): Settings {
  const types = settingsOf(prototype);
  const entries = record.parse(input) ? Object.entries(input as Settings) : [];
  const given = Object.fromEntries(
    entries.filter(([name, value]) => types.has(name) && !isUnset(value)),
  );
  const invalid = violations(prototype, given);
  const settings = collectSettings(types, input, faults, path, invalid);
  const ownPrototype = Object.getPrototypeOf(input ?? {}) as object;
  if (Object.prototype.isPrototypeOf.call(prototype, ownPrototype))
    checkSubclassRules(ownPrototype, given, settings, faults, path);
  return settings;
}

/** An app's subclass may add rules. Each may be meant for the text or for the value that it gives. */
function checkSubclassRules(
  prototype: object,
  given: Settings,
  parsed: Settings,
  faults: string[],
  path: string,
): void {
  const asGiven = violations(prototype, given);
  for (const [name, messages] of violations(prototype, parsed)) {
    if (asGiven.has(name)) faults.push(`${path}.${name} is not allowed: ${messages.join(', ')}`);
  }
}
