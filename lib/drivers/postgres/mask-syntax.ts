import { endOfMatch, endOfNext, type MaskSyntax, UNKNOWN } from '../../sql/mask-statement.js';

const LINE_COMMENT = /--[^\n\r]*/y;
const COMMENT_MARK = /\/\*|\*\//g;
const DOLLAR_QUOTE = /\$(?:[a-z_\u0080-\uffff][\w\u0080-\uffff]*)?\$/iy;

export const POSTGRES_MASK_SYNTAX: MaskSyntax = {
  identifierQuote: '"',

  endOfComment(text, start) {
    if (!text.startsWith('/*', start)) return endOfMatch(LINE_COMMENT, text, start);
    let end: number | undefined = start + 2;
    for (let depth = 1; depth > 0; depth += text[end - 1] === '*' ? 1 : -1) {
      end = endOfMatch(COMMENT_MARK, text, end);
      if (end === undefined) return UNKNOWN;
    }
    return end;
  },

  endOfString(text, start) {
    const opened = endOfMatch(DOLLAR_QUOTE, text, start);
    return opened && endOfNext(text.slice(start, opened), text, opened);
  },
};
