import { tokensOf } from '../../sql/scanner.js';
import type { LocalSettingsDialect } from '../../sql/sql-connection.js';
import { POSTGRES_SYNTAX } from './postgres.syntax.js';

const MAY_SET = /\blocal\b|set_config/i;

/** The forms of `SET` that do not name their setting. */
const ALIASES = new Map([
  ['time', 'timezone'],
  ['session', 'session_authorization'],
  ['schema', 'search_path'],
  ['names', 'client_encoding'],
  ['xml', 'xmloption'],
]);

function nameAfterSet(tokens: string[], from: number): string {
  let end = from + 1;
  while (tokens[end] === '.') end += 2;
  const name = tokens.slice(from, end).join('').replaceAll('"', '').toLowerCase();
  return ALIASES.get(name) ?? name;
}

/** The value of a literal or a parameter, cast or not, that is a whole argument. */
function argumentAt(tokens: string[], at: number, values: readonly unknown[] | undefined): unknown {
  const [token = '', ...rest] = tokens.slice(at, at + 5);
  const next = rest[0] === ':' ? rest[3] : rest[0];
  if (next !== ',' && next !== ')') return undefined;
  if (/^\$\d+$/.test(token)) return values?.[Number(token.slice(1)) - 1];
  if (/^false$/i.test(token)) return false;
  return token.startsWith("'") ? token.slice(1, -1) : undefined;
}

export const POSTGRES_LOCAL_SETTINGS: LocalSettingsDialect = {
  namesIn({ text, values }) {
    if (!text || !MAY_SET.test(text)) return [];
    const tokens = tokensOf(text, POSTGRES_SYNTAX);
    const names: (string | undefined)[] = [];
    /** For each open bracket, where its arguments start if it is set_config()'s. */
    const brackets: (number[] | undefined)[] = [];
    tokens.forEach((token, at) => {
      const isFirst = at === 0 || tokens[at - 1] === ';';
      if (isFirst && /^set local$/i.test(`${token} ${tokens[at + 1]}`)) {
        names.push(nameAfterSet(tokens, at + 2));
      } else if (token === '(' || token === '[') {
        brackets.push(/^"?set_config"?$/i.test(tokens[at - 1] ?? '') ? [at + 1] : undefined);
      } else if (token === ',') {
        brackets.at(-1)?.push(at + 1);
      } else if (token === ')' || token === ']') {
        const starts = brackets.pop();
        if (starts?.length !== 3 || argumentAt(tokens, starts[2]!, values) === false) return;
        const name = argumentAt(tokens, starts[0]!, values);
        names.push(typeof name === 'string' ? name.toLowerCase() : undefined);
      }
    });
    return names;
  },

  exchange(names, settings) {
    const reads = names.map((_, index) => `pg_catalog.current_setting($${index + 1}, true)`);
    const writes = settings.map((_, index) => {
      const at = names.length + 2 * index;
      return `pg_catalog.set_config($${at + 1}, $${at + 2}, true)`;
    });
    const text = `SELECT ${[...reads, ...writes].join(', ')}`;
    return { text, values: [...names, ...settings.flat()] };
  },
};
