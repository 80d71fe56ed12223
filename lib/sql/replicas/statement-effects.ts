import { skipBlank, type Syntax } from '../scanner.js';
import type { TransactionModes } from '../transaction-modes.interface.js';

// Each test errs towards yes, which costs only a replica's help. So none need tell code from literals.

const READS = /(?:select|with|values|table|show|explain|describe|desc)\b/iy;
const CHANGES_NO_ROW = /(?:set|reset|use|commit|end|rollback|abort|fetch|close)\b/iy;
const CHANGES_SESSION = /(?:set|use|prepare|declare)\b/iy;

const SECOND_STATEMENT = /;\s*[^\s;]/;
/** Not as a quoted or a qualified name. */
const WRITING_WORD = /(?<!["`.])\b(?:insert|update|delete|merge|into|nextval|setval)\b/i;
const FROM = /\bfrom\b/i;
const FROM_FUNCTION = /\bfrom\s+(?!unnest\b|generate_series\b|json)[\w."]{1,200}\(/i;

/** Whether a request that sent this to the primary, outside a transaction, must go on reading there. */
export function mayWrite(text: string | undefined, syntax: Syntax): boolean {
  if (text === undefined || SECOND_STATEMENT.test(text)) return true;
  if (startsWith(CHANGES_NO_ROW, text, syntax)) return false;
  if (!startsWith(READS, text, syntax) || WRITING_WORD.test(text)) return true;
  // These are the two ways in which a function is called for what it does.
  return FROM.test(text) ? FROM_FUNCTION.test(text) : text.includes('(');
}

/** Whether later statements may depend on this one's having run on the same connection. */
export function mayChangeSession(text: string, syntax: Syntax): boolean {
  return startsWith(CHANGES_SESSION, text, syntax) || text.includes('set_config');
}

/** A standby cannot run a serializable transaction. */
export function needsPrimary(begins: TransactionModes | undefined): boolean {
  return !!begins && (!begins.readOnly || begins.isolation === 'serializable');
}

function startsWith(words: RegExp, text: string, syntax: Syntax): boolean {
  let at = skipBlank(text, 0, syntax);
  while (text[at] === '(') at = skipBlank(text, at + 1, syntax);
  words.lastIndex = at;
  return words.test(text);
}
