import { ValidateBy } from 'class-validator';
import { describeValue } from '../utils/text.js';
import { isUnset, type ValueType } from './value-types.js';

const declaredTypes = new WeakMap<object, Map<string, ValueType>>();

/**
 * Declares an option of a config class, with its class-validator rule. The default goes on the
 * prototype: an instance shows it, yet overrides inherited settings only with what it sets itself.
 */
export function Setting(type: ValueType, defaultValue?: unknown): PropertyDecorator {
  return (prototype, name) => {
    declaredTypes.set(prototype, settingsOf(prototype).set(String(name), type));
    Object.defineProperty(prototype, name, { value: defaultValue, writable: true });
    ValidateBy({
      name: 'poolSetting',
      validator: {
        validate: (value) => isUnset(value) || type.parse(value) !== undefined,
        defaultMessage: (args) => describeFault(String(name), args?.value, type),
      },
    })(prototype, name);
  };
}

/** The options that a config class declares or inherits. */
export function settingsOf(prototype: object): Map<string, ValueType> {
  return new Map(
    declaredTypes.get(prototype) ?? declaredTypes.get(Object.getPrototypeOf(prototype)),
  );
}

export function describeFault(name: string, value: unknown, type: ValueType): string {
  return `${name} is ${describeValue(value)}, but must be ${type.allowed}`;
}
