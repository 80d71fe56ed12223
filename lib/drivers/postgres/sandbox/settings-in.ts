import { scan } from '../../../sql/scanner.js';
import { POSTGRES_SYNTAX } from '../postgres.syntax.js';

const SET = /^set (local |session (?!authorization))?(time zone|session authorization|[\w.$"]+)/i;
const SET_CONFIG =
  /\bset_config\s*\(\s*(?:'([\w.$]+)'|\$(\d+))(?:[^;]{0,300}?,\s*(true|false|\$\d+)\s*\))?/gi;
const OTHER_NAMES: Record<string, string> = {
  'time zone': 'timezone',
  'session authorization': 'session_authorization',
  schema: 'search_path',
};

/** The settings that a statement may make, each with whether that is only for its transaction. */
export function settingsIn(text: string, values: unknown): Map<string, boolean> {
  const valueOf = (position: string): unknown => (values as unknown[])?.[Number(position) - 1];
  const found = new Map<string, boolean>();
  for (const { head } of scan(text, POSTGRES_SYNTAX)) {
    const [, scope, written] = SET.exec(head.toLowerCase()) ?? [];
    if (written) found.set(OTHER_NAMES[written] ?? written.replaceAll('"', ''), scope === 'local ');
  }
  for (const [, literal, position, last] of text.matchAll(SET_CONFIG)) {
    const name = literal ?? valueOf(position!);
    const isLocal = last?.startsWith('$') ? valueOf(last.slice(1)) : last;
    if (typeof name === 'string') found.set(name.toLowerCase(), !/^f/i.test(String(isLocal)));
  }
  return found;
}
