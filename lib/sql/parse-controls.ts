import type { Control, IsolationLevel } from './driver-connection.js';

/** How one server's SQL is read, as far as transactions go. */
export interface Syntax {
  /** Matches every text that may affect a transaction, so that the others are not read at all. */
  readonly suspect: RegExp;
  /** Matches a comment in its first group, and otherwise a quoted text or a semicolon. One that is
   * never closed runs to the end, or the search would take quadratic time. */
  readonly tokens: RegExp;
  /** Matches a statement with a body whose semicolons do not end it. */
  readonly compound: RegExp;
  readonly implicitCommit?: RegExp;
}

const NOISE = String.raw`(?:\s+(?:work|transaction)\b)?`;
const BEGIN = new RegExp(String.raw`^(?:begin${NOISE}|start\s+transaction)\b([\w\s,]*)$`, 'i');
const END = new RegExp(
  String.raw`^(?:(commit|end)|rollback|abort)${NOISE}(?:\s+and\s+(no\s+)?(chain))?(?:\s+no\s+release)?$`,
  'i',
);
const SET_MODES = /^set\s+transaction\s+((?:isolation|read)\b[\w\s,]*)$/i;
const SAVEPOINT = new RegExp(
  String.raw`^(?:(savepoint)|rollback${NOISE}\s+to(?:\s+savepoint)?)\s+(\S+)$`,
  'i',
);
const ISOLATION = /\b(?:read (?:un)?committed|repeatable read|serializable)\b/;

function modesIn(given: string) {
  const modes = given.toLowerCase().replace(/\s+/g, ' ');
  const access = /\bread (only|write)\b/.exec(modes)?.[1];
  return {
    operand: given.trim(),
    isolation: ISOLATION.exec(modes)?.[0] as IsolationLevel | undefined,
    readOnly: access === undefined ? undefined : access === 'only',
  };
}

/** `code` is `text` without its comments. */
function classify(text: string, code: string, syntax: Syntax): Control {
  let match: RegExpExecArray | null;
  if ((match = BEGIN.exec(code))) return { kind: 'begin', text, ...modesIn(match[1]!) };
  if ((match = END.exec(code)))
    return { kind: match[1] ? 'commit' : 'rollback', text, chains: !!match[3] && !match[2] };
  if ((match = SET_MODES.exec(code))) return { kind: 'setModes', text, ...modesIn(match[1]!) };
  if ((match = SAVEPOINT.exec(code))) {
    const operand = match[2]!.replace(/["`]/g, '').toLowerCase();
    return { kind: match[1] ? 'savepoint' : 'rollbackTo', text, operand };
  }
  return { kind: syntax.implicitCommit?.test(code) ? 'implicitCommit' : 'other', text };
}

/** Gives each statement of `text`, or nothing if none of them affects a transaction. */
export function parseControls(text: string, syntax: Syntax): Control[] | undefined {
  if (!syntax.suspect.test(text)) return undefined;
  const controls: Control[] = [];
  let [start, position, code] = [0, 0, ''];
  const endStatement = (end: number) => {
    if (code.trim()) controls.push(classify(text.slice(start, end), code.trim(), syntax));
    [start, code] = [end + 1, ''];
  };
  for (const { 0: token, 1: comment, index } of text.matchAll(syntax.tokens)) {
    code += text.slice(position, index);
    position = index + token.length;
    if (token !== ';') code += comment ? ' ' : token.length > 80 ? "''" : token;
    else if (syntax.compound.test(code)) break;
    else endStatement(index);
  }
  code += text.slice(position);
  endStatement(text.length);
  return controls.some(({ kind }) => kind !== 'other') ? controls : undefined;
}
