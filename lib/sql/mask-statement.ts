/** The most characters that are shown of a statement, with the `…` that marks a cut. */
export const MAX_STATEMENT_LENGTH = 300;
/** So that a statement with a literal of megabytes is as quick to describe as any other. */
const MAX_READ_LENGTH = 65_536;

/** Where the dialects differ. A function gives where a token ends, or `UNKNOWN`. */
export interface MaskSyntax {
  readonly identifierQuote: string;
  /** Gives `undefined` if no comment starts at `start`. */
  endOfComment(text: string, start: number): number | undefined;
  /** For the strings that are not in single quotes. Gives `undefined` if none starts at `start`. */
  endOfString(text: string, start: number): number | undefined;
}

/** A token that has no end, or whose end depends on the server's settings. Nothing after it is shown. */
export const UNKNOWN = -1;

const SPACE = /[\s\p{Cc}]+/uy;
const WORD = /[\w$\u0080-\uffff]+/y;
const NUMBER = /(?:(?<![\w)])-)?\.?\d[\w.]*(?:(?<=e)[+-]\d+)?/iy;
const STRING_START = /(?:[benx]|u&)?'/iy;
const VALUE_WORD = /^(?:true|false|null|nan|infinity)$/i;
const TEST_BEFORE = /\b(?:is|not) $/i;
/** A setting's value needs no quotes. */
const SETTING_BEFORE = /(?:^|; ?)set [^;]*(?:=| to)$/i;

export function endOfMatch(pattern: RegExp, text: string, start: number): number | undefined {
  pattern.lastIndex = start;
  return pattern.test(text) ? pattern.lastIndex : undefined;
}

export function endOfNext(mark: string, text: string, start: number): number {
  const index = text.indexOf(mark, start);
  return index < 0 ? UNKNOWN : index + mark.length;
}

/** The end of the string whose opening quote is at `start`. */
export function endOfQuoted(text: string, start: number): number {
  const quote = text[start]!;
  let end = start;
  while (text[end] === quote) {
    end = endOfNext(quote, text, end + 1);
    if (end === UNKNOWN) return UNKNOWN;
    let backslashes = 0;
    while (text[end - 2 - backslashes] === '\\') backslashes++;
    // Whether a backslash escapes the quote is up to a setting of the session.
    if (backslashes % 2 === 1) return UNKNOWN;
  }
  // A value that was put into `'%?%'` stands between two strings, outside both.
  return endOfMatch(WORD, text, end) ? UNKNOWN : end;
}

/** The token at `start`: where it ends, and what is shown for it. */
function readToken(text: string, start: number, syntax: MaskSyntax): [number, string] {
  const gap = endOfMatch(SPACE, text, start) ?? syntax.endOfComment(text, start);
  if (gap !== undefined) return [gap, ' '];
  const opened = endOfMatch(STRING_START, text, start);
  const literal = opened
    ? endOfQuoted(text, opened - 1)
    : (syntax.endOfString(text, start) ?? endOfMatch(NUMBER, text, start));
  if (literal !== undefined) return [literal, '?'];
  const end =
    text[start] === syntax.identifierQuote
      ? endOfNext(syntax.identifierQuote, text, start + 1)
      : (endOfMatch(WORD, text, start) ?? start + 1);
  return [end, end === UNKNOWN ? '' : text.slice(start, end)];
}

/** A statement on one line, with `?` for each literal and without its comments. */
export function maskStatement(statement: string, syntax: MaskSyntax): string {
  const text = statement.slice(0, MAX_READ_LENGTH);
  let shown = '';
  let index = 0;
  while (index !== UNKNOWN && index < text.length && shown.length <= MAX_STATEMENT_LENGTH) {
    const [end, token] = readToken(text, index, syntax);
    if (VALUE_WORD.test(token) && !TEST_BEFORE.test(shown)) shown += '?';
    else if (token !== ' ' || (shown && !shown.endsWith(' '))) shown += token;
    index = /^(?:=|to)$/i.test(token) && SETTING_BEFORE.test(shown) ? UNKNOWN : end;
  }
  shown = shown.replace(/\p{Cc}/gu, ' ').trimEnd();
  const isWhole = index === statement.length && shown.length <= MAX_STATEMENT_LENGTH;
  return isWhole ? shown : `${shown.slice(0, MAX_STATEMENT_LENGTH - 1)}…`;
}
