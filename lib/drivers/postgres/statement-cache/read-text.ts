import { skipBlank } from '../../../sql/scanner.js';
import { POSTGRES_SYNTAX } from '../postgres.syntax.js';

/** What a statement's text refers to. Both may have names that turn out to be nothing. */
export interface References {
  /** Each as it is written, with its schema, if any, and its name as the catalog has them. */
  tables: Map<string, string[]>;
  /** As the catalog has them. */
  functions: string[];
}

const WORD = /[a-z_\x80-\uffff][\w$\x80-\uffff]*/iy;
const PLANNED = /^(?:select|insert|update|delete|merge|with|values|\()$/;
const BEFORE_TABLE = new Set(['from', 'join', 'into', 'update', 'using', 'table']);
const AFTER_TABLES = new Set(['select', 'where', 'group', 'order', 'returning']);

/** The server reads such a literal once, with that moment's clock, time zone and date style. */
const MAY_BE_TIME = /\b(?:now|today|tomorrow|yesterday)\b|\d\D+\d|\d{4}/i;

interface Token {
  text: string;
  /** Those of a name, as the catalog has them. */
  parts?: string[];
}

/** Returns `undefined` for a text that must be parsed afresh each time. */
export function readText(text: string): References | undefined {
  const tables = new Map<string, string[]>();
  const functions = new Set<string>();
  /** For each open bracket, the word that began the list of tables that it is in, if any. */
  const lists: (string | undefined)[] = [undefined];
  let expectsTable = false;
  let previous: Token | undefined;

  for (const token of tokensOf(text)) {
    const word = token.text.toLowerCase();
    const before = previous?.text.toLowerCase();
    if (before === undefined ? !PLANNED.test(word) : mayHideTime(word, before)) return undefined;

    if (word === 'only') continue;
    if (token.parts && expectsTable) tables.set(token.text, token.parts);
    if (word === '(') {
      if (previous?.parts) functions.add(previous.parts.at(-1)!);
      lists.push(expectsTable ? 'from' : undefined);
    } else if (BEFORE_TABLE.has(word) && before !== 'distinct') {
      // INTO takes one table, and what follows it has commas of its own.
      if (word !== 'into') lists[lists.length - 1] ??= word;
      expectsTable = true;
    } else {
      // SET is not reserved, so elsewhere it may be a name.
      const endsList = AFTER_TABLES.has(word) || (word === 'set' && lists.at(-1) === 'update');
      if (endsList) lists[lists.length - 1] = undefined;
      if (word === ')') lists.pop();
      expectsTable = word === ',' && lists.at(-1) !== undefined;
    }
    previous = token;
  }
  return { tables, functions: [...functions] };
}

/** Escapes, and literals that continue on another line, are not worth decoding. */
function mayHideTime(word: string, before: string): boolean {
  if (word === '&') return before === 'u';
  if (word.length === 1 || !/^['$]/.test(word)) return false;
  return MAY_BE_TIME.test(word) || word.includes('\\') || before.startsWith("'");
}

/** Names with their schemas, literals, and single characters. */
function tokensOf(text: string): Token[] {
  const tokens: Token[] = [];
  for (let at = 0; (at = skipBlank(text, at, POSTGRES_SYNTAX)) < text.length;) {
    WORD.lastIndex = at;
    const word = WORD.exec(text)?.[0];
    const own = word ?? text.slice(at, Math.max(POSTGRES_SYNTAX.skipQuoted(text, at), at + 1));
    at += own.length;

    const quoted = own.startsWith('"') ? own.slice(1, -1).replaceAll('""', '"') : undefined;
    const part = word?.replace(/[A-Z]+/g, (letters) => letters.toLowerCase()) ?? quoted;
    const schema = tokens.at(-1)?.text === '.' ? tokens.at(-2) : undefined;
    if (part === undefined) tokens.push({ text: own });
    else if (!schema?.parts) tokens.push({ text: own, parts: [part] });
    else tokens.splice(-2, 2, { text: `${schema.text}.${own}`, parts: [...schema.parts, part] });
  }
  return tokens;
}
