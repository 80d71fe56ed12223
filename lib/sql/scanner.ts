/** How one server's SQL is read. Each method takes time in step with what it passes over. */
export interface Syntax {
  /** The end of the comment that starts at `at`, or else `at`. One that is not closed runs on. */
  skipComment(text: string, at: number): number;
  /** The same for a quoted text or name. */
  skipQuoted(text: string, at: number): number;
  /** Encloses a name, whatever the server's settings. */
  readonly nameQuote: string;
  /** Whether this is the start of a statement with a body, whose semicolons do not end it. */
  isCompound(head: string, source: string): boolean;
  /** Matches, where `lastIndex` is, the first word of any statement that may affect a transaction. */
  readonly controlWord: RegExp;
  /** Matches the head of a statement at which the server ends a transaction. */
  readonly implicitCommit: RegExp;
}

/** One statement of a text. */
export interface ScannedStatement {
  readonly start: number;
  readonly end: number;
  /** Its first words, with one space between them, and without comments or long quoted texts. */
  readonly head: string;
}

const HEAD_LENGTH = 400;
const QUOTED_LENGTH = 80;
const SPACE = 0x20;
const WORD = /[\w$\x80-\uffff]{1,256}/y;

/** The index of the first character from `from` on that is neither blank nor in a comment. */
export function skipBlank(text: string, from: number, syntax: Syntax): number {
  let at = from;
  while (at < text.length) {
    const end = text.charCodeAt(at) <= SPACE ? at + 1 : syntax.skipComment(text, at);
    if (end === at) break;
    at = end;
  }
  return at;
}

/** The end of the text that the quote at `at` opens. A doubled quote does not close it. */
export function endOfQuote(text: string, at: number, hasEscapes: boolean): number {
  const quote = text[at];
  for (let next = at + 1; next < text.length; next++) {
    const character = text[next];
    if (character === quote && text[++next] !== quote) return next;
    if (character === '\\' && hasEscapes) next++;
  }
  return text.length;
}

/** The end of the next `closer` from `from` on. */
export function endOf(closer: string, text: string, from: number): number {
  const found = text.indexOf(closer, from);
  return found < 0 ? text.length : found + closer.length;
}

/** Finds the statements of a text, in one pass. It matches no pattern against more than a head. */
export function scan(text: string, syntax: Syntax): ScannedStatement[] {
  const statements: ScannedStatement[] = [];
  let [start, depth, head] = [0, 0, ''];
  for (let at = 0; at < text.length;) {
    const code = skipBlank(text, at, syntax);
    if (code > at && head && head.length < HEAD_LENGTH) head += ' ';
    if (code === text.length) break;
    at = Math.max(syntax.skipQuoted(text, code), code + 1);
    const character = text[code];
    if (character === '(') depth++;
    else if (character === ')') depth--;
    if (character !== ';' || depth > 0) {
      if (head.length < HEAD_LENGTH)
        head += at - code > QUOTED_LENGTH ? "''" : text.slice(code, at);
      continue;
    }
    if (syntax.isCompound(head, text.slice(start, code))) break;
    if (head) statements.push({ start, end: code, head: head.trimEnd() });
    [start, head] = [at, ''];
  }
  if (head) statements.push({ start, end: text.length, head: head.trimEnd() });
  return statements;
}

/** The words, quoted texts and signs of a text, without its comments. */
export function tokensOf(text: string, syntax: Syntax): string[] {
  const tokens: string[] = [];
  for (let at = skipBlank(text, 0, syntax); at < text.length;) {
    let end = syntax.skipQuoted(text, at);
    WORD.lastIndex = at;
    if (end === at) end = WORD.test(text) ? WORD.lastIndex : at + 1;
    tokens.push(text.slice(at, end));
    at = skipBlank(text, end, syntax);
  }
  return tokens;
}
