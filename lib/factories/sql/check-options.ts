import { flag } from '../../core/config/value-types.js';

export const SQL_OPTIONS = { validationQuery: 'string', resetQuery: 'string' } as const;

/** A misspelt reset option would let one borrower's session state reach the next, unnoticed. */
export function checkOptions<Options extends object>(
  factoryName: string,
  options: Options,
  types: Record<keyof Options, 'string' | 'boolean' | 'function'>,
): Options {
  const entries = Object.entries(options).map(([name, given]: [string, unknown]) => {
    if (!Object.hasOwn(types, name)) {
      const known = Object.keys(types).join(', ');
      throw new TypeError(`${factoryName} has no option "${name}". Its options are ${known}.`);
    }
    const type = types[name as keyof Options];
    const value = typeof given === 'string' ? fromText(given.trim(), type) : given;
    if (value !== undefined && typeof value !== type) {
      throw new TypeError(`The "${name}" option of ${factoryName} must be a ${type}.`);
    }
    return [name, value];
  });
  return Object.fromEntries(entries) as Options;
}

/** Values may come straight from environment variables, as the pool's own may. */
function fromText(text: string, type: string): unknown {
  if (text === '') return undefined;
  return type === 'boolean' ? (flag.parse(text) ?? text) : text;
}
