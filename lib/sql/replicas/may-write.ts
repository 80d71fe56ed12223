/** Statements that change no row, by their first word. */
const READS = /^(?:select|with|values|table|show|explain|describe|desc)$/i;
const CHANGES_NO_ROW =
  /^(?:set|reset|use|commit|end|rollback|abort|savepoint|release|fetch|close)$/i;

/** Blank space, an opening bracket or a comment. MySQL runs what is in a comment that starts with `!`. */
const PADDING = /[\s(]+|(?:--|#)[^\n]*|\/\*(?!M?!)[^]*?\*\//y;
const WORD = /[a-z]*/iy;

const SECOND_STATEMENT = /;\s*[^\s;]/;
/** Not as a quoted or a qualified name. */
const WRITING_WORD = /(?<!["`.])\b(?:insert|update|delete|merge|into|nextval|setval)\b/i;
const FROM = /\bfrom\b/i;
const FROM_FUNCTION = /\bfrom\s+(?!unnest\b|generate_series\b|json)[\w."]{1,200}\(/i;

/**
 * Whether a request that sent this to the primary must go on reading there. It errs towards yes,
 * which costs only a replica's help, and so need not tell words from the text of literals.
 */
export function mayWrite(text: string | undefined): boolean {
  if (text === undefined || SECOND_STATEMENT.test(text)) return true;
  const word = firstWord(text);
  if (CHANGES_NO_ROW.test(word)) return false;
  if (/^(?:begin|start)$/i.test(word)) return !/\bread\s+only\b/i.test(text);
  if (!READS.test(word) || WRITING_WORD.test(text)) return true;
  // These are the two ways in which a function is called for what it does.
  return FROM.test(text) ? FROM_FUNCTION.test(text) : text.includes('(');
}

function firstWord(text: string): string {
  let index = 0;
  for (PADDING.lastIndex = 0; PADDING.test(text);) index = PADDING.lastIndex;
  WORD.lastIndex = index;
  return WORD.exec(text)![0];
}
