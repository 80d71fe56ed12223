import { readSettings } from '../../core/config/read-settings.js';
import { flag, string, type ValueType } from '../../core/config/value-types.js';

/** A misspelt reset option would let one borrower's session state reach the next, unnoticed. */
export function readSqlOptions<Options extends object>(
  factoryName: string,
  options: Options | undefined,
  ownTypes: Record<string, ValueType>,
): Options {
  const types = { validationQuery: string, resetQuery: string, allowExitOnIdle: flag, ...ownTypes };
  const faults: string[] = [];
  const settings = readSettings(new Map(Object.entries(types)), options, faults);
  if (faults.length === 0) return settings as Options;

  const lines = faults.map((fault) =>
    fault.replace(/^(".*") is not an option/, 'It has no option $1'),
  );
  const list = [`${factoryName} has invalid options:`, ...lines].join('\n - ');
  throw new TypeError(`${list}\nThe driver's own settings go in the first argument.`);
}
