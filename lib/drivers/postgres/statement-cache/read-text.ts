/** What a statement's text refers to. Either list may have names that turn out to be nothing. */
export interface References {
  /** As they are written, with their quotes and schema. */
  tables: string[];
  /** As the catalog has them. */
  functions: string[];
}

const NAME = String.raw`(?:[a-z_\x80-\uffff][\w$\x80-\uffff]*|(?:"[^"]*")+)`;
const TOKENS = new RegExp(
  String.raw`--[^\n\r]*|/\*[^]*?(?:\*/|$)|(?:'[^']*'\s*)+|u&|(${NAME}(?:\s*\.\s*${NAME})*)|\$\d+|\S`,
  'gi',
);
const PARTS = new RegExp(NAME, 'gi');

const PLANNED = /^(?:select|insert|update|delete|merge|with|values|\()$/;
const BEFORE_TABLE = new Set(['from', 'join', 'into', 'update', 'using', 'table']);
const AFTER_TABLES = new Set(['select', 'where', 'group', 'order', 'set', 'returning']);

/** The server reads such a literal once, with that moment's clock, time zone and date style. */
const MAY_BE_TIME = /\b(?:now|today|tomorrow|yesterday)\b|\d\D+\d|\d{4}/i;
/** What this scanner does not follow: escapes, dollar quotes and comments within comments. */
const UNREAD = /^(?:'[^]*\\|\/\*[^]*\/\*|u&$|[$'"]$)/i;

/** Returns `undefined` for a text that must be parsed afresh each time. */
export function readText(text: string): References | undefined {
  const tables = new Set<string>();
  const functions = new Set<string>();
  /** For each open bracket, whether a comma in it is followed by a table. */
  const listsTables = [false];
  let expectsTable = false;
  let called: string | undefined;
  let previous: string | undefined;

  for (const [token, name] of text.matchAll(TOKENS)) {
    const word = token.toLowerCase();
    if (UNREAD.test(token)) return undefined;
    if (word.startsWith('--') || word.startsWith('/*')) continue;
    if (!previous && !PLANNED.test(word)) return undefined;
    if (word.startsWith("'") && MAY_BE_TIME.test(word)) return undefined;

    if (name && expectsTable) tables.add(name);
    if (word === '(') {
      if (called) functions.add(called);
      listsTables.push(expectsTable);
    } else if (BEFORE_TABLE.has(word) && previous !== 'distinct') {
      expectsTable = listsTables[listsTables.length - 1] = true;
    } else if (AFTER_TABLES.has(word)) {
      expectsTable = listsTables[listsTables.length - 1] = false;
    } else if (word !== 'only') {
      if (word === ')') listsTables.pop();
      expectsTable = word === ',' && listsTables.at(-1) === true;
    }
    called = name && ownName(name);
    previous = word;
  }
  return { tables: [...tables], functions: [...functions] };
}

/** A name without its schema, as the catalog has it. */
export function ownName(name: string): string {
  const last = name.match(PARTS)!.at(-1)!;
  return last.startsWith('"')
    ? last.slice(1, -1).replaceAll('""', '"')
    : last.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());
}

export function hasSchema(name: string): boolean {
  return name.match(PARTS)!.length > 1;
}
