import {
  endOfMatch,
  endOfNext,
  endOfQuoted,
  type MaskSyntax,
  UNKNOWN,
} from '../../sql/mask-statement.js';

const LINE_COMMENT = /(?:#|--(?=\s|$))[^\n]*/y;

/** The server runs some comments, and mysql2 puts values into any. So a string can hold the `*` and `/`. */
function mayEndInString(comment: string): boolean {
  return /['"\\]/.test(comment.replace(/'[^'\\]*'|"[^"\\]*"/g, ''));
}

export const MYSQL_MASK_SYNTAX: MaskSyntax = {
  identifierQuote: '`',

  endOfComment(text, start) {
    if (text.startsWith('/*', start)) {
      const end = endOfNext('*/', text, start + 2);
      return end === UNKNOWN || mayEndInString(text.slice(start, end)) ? UNKNOWN : end;
    }
    // With no space after them, two dashes are arithmetic, or a comment that was meant to be one.
    const end = endOfMatch(LINE_COMMENT, text, start);
    return end ?? (text.startsWith('--', start) ? UNKNOWN : undefined);
  },

  // A name under ANSI_QUOTES, but a string by default.
  endOfString: (text, start) => (text[start] === '"' ? endOfQuoted(text, start) : undefined),
};
