import type { Syntax } from './scanner.js';

/** The most characters that are shown of a statement, with the `…` that marks a cut. */
export const MAX_STATEMENT_LENGTH = 300;
/** So that a statement with a literal of megabytes is as quick to describe as any other. */
const MAX_READ_LENGTH = 65_536;

const SPACE = /[\s\p{Cc}]+/uy;
const WORD = /[\w$\u0080-\uffff]+/y;
const NUMBER = /(?:(?<![\w)])-)?\.?\d[\w.]*(?:(?<=e)[+-]\d+)?/iy;
const STRING_PREFIX = /(?:[benx]|u&)(?=')/iy;
/** Meant as a comment or a quote, though the server takes it for neither. */
const MISTYPED = /--|\$(?!\d)/y;
const VALUE_WORD = /^(?:true|false|null|nan|infinity)$/i;
const TEST_BEFORE = /\b(?:is|not) $/i;
/** A setting's value needs no quotes. */
const SETTING_BEFORE = /(?:^|; ?)set [^;]*(?:=| to)$/i;

/** Where a token ends, and what is shown for it. With no end, what follows could be part of a value. */
type Token = [end: number | undefined, shown: string];

function endOfMatch(pattern: RegExp, text: string, at: number): number | undefined {
  pattern.lastIndex = at;
  return pattern.test(text) ? pattern.lastIndex : undefined;
}

/** mysql2 puts values into comments too, and one of them may hold what ends the comment. */
function endsSafely(comment: string): boolean {
  if (!comment.startsWith('/*')) return true;
  return comment.endsWith('*/') && !/['"\\]/.test(comment.replace(/'[^'\\]*'|"[^"\\]*"/g, ''));
}

function readQuoted(text: string, at: number, end: number, { nameQuote }: Syntax): Token {
  const quoted = text.slice(at, end);
  if (text[at] === nameQuote) {
    const isName = quoted.endsWith(nameQuote) && !quoted.includes("'");
    return isName ? [end, quoted] : [undefined, ''];
  }
  // Whether a backslash escapes a quote is up to a setting of the session. And a value that was put
  // into `'%?%'` stands between two strings, outside both.
  const isInDoubt = quoted.includes(`\\${text[at]}`) || endOfMatch(WORD, text, end);
  return [isInDoubt ? undefined : end, '?'];
}

function readToken(text: string, at: number, syntax: Syntax): Token {
  const gap = endOfMatch(SPACE, text, at) ?? syntax.skipComment(text, at);
  if (gap > at) return [endsSafely(text.slice(at, gap)) ? gap : undefined, ' '];
  const quoteAt = endOfMatch(STRING_PREFIX, text, at) ?? at;
  const quoted = syntax.skipQuoted(text, quoteAt);
  if (quoted > quoteAt) return readQuoted(text, quoteAt, quoted, syntax);
  if (endOfMatch(MISTYPED, text, at)) return [undefined, ''];
  const number = endOfMatch(NUMBER, text, at);
  const end = number ?? endOfMatch(WORD, text, at) ?? at + 1;
  return [end, number ? '?' : text.slice(at, end)];
}

/** A statement on one line, with `?` for each literal and without its comments. */
export function maskStatement(statement: string, syntax: Syntax): string {
  const text = statement.slice(0, MAX_READ_LENGTH);
  let shown = '';
  let at: number | undefined = 0;
  while (at !== undefined && at < text.length && shown.length <= MAX_STATEMENT_LENGTH) {
    const [end, token]: Token = readToken(text, at, syntax);
    if (VALUE_WORD.test(token) && !TEST_BEFORE.test(shown)) shown += '?';
    else if (token !== ' ' || (shown && !shown.endsWith(' '))) shown += token;
    at = /^(?:=|to)$/i.test(token) && SETTING_BEFORE.test(shown) ? undefined : end;
  }
  shown = shown.replace(/\p{Cc}/gu, ' ').trimEnd();
  const isWhole = at === statement.length && shown.length <= MAX_STATEMENT_LENGTH;
  return isWhole ? shown : `${shown.slice(0, MAX_STATEMENT_LENGTH - 1)}…`;
}
