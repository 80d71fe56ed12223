import { scan, skipBlank, type Syntax } from './scanner.js';
import type { IsolationLevel, TransactionModes } from './transaction-modes.interface.js';

/** What a statement does to a transaction. */
export interface Control extends TransactionModes {
  readonly kind:
    | 'begin'
    | 'commit'
    | 'rollback'
    | 'setModes'
    | 'savepoint'
    | 'rollbackTo'
    | 'implicitCommit'
    // Not SQL: a command that starts the session afresh.
    | 'reset'
    | 'other';
  readonly text: string;
  /** The modes as they were written, or a savepoint's name. */
  readonly operand?: string;
  /** `AND CHAIN` was asked for. */
  readonly chains?: boolean;
}

const NOISE = '(?: (?:work|transaction)\\b)?';
/** The last few are CockroachDB's and TiDB's. */
const MODE_WORDS =
  'isolation|level|read|only|write|(?:un)?committed|repeatable|serializable|not|deferrable|with|' +
  'consistent|snapshot|priority|low|normal|high|pessimistic|optimistic';
const MODES = `((?:[ ,]+(?:${MODE_WORDS}))*)`;
const BEGIN = new RegExp(`^(?:begin${NOISE}|start transaction)${MODES}$`, 'i');
const END = new RegExp(
  `^(?:(commit|end)|rollback|abort)${NOISE}(?: and (no )?(chain))?(?: no release)?$`,
  'i',
);
const SET_MODES = new RegExp(`^set (?:local )?transaction(?= )${MODES}$`, 'i');
const SAVEPOINT = new RegExp(`^(?:(savepoint)|rollback${NOISE} to(?: savepoint)?) ?(.+)$`, 'i');
const ISOLATION = /\b(?:read (?:un)?committed|repeatable read|serializable)\b/;

function modesIn(given: string) {
  const modes = given.toLowerCase();
  const access = /\bread (only|write)\b/.exec(modes)?.[1];
  return {
    operand: given.trim(),
    isolation: ISOLATION.exec(modes)?.[0] as IsolationLevel | undefined,
    readOnly: access === undefined ? undefined : access === 'only',
  };
}

export function classify(text: string, head: string, syntax: Syntax): Control {
  let match: RegExpExecArray | null;
  if ((match = BEGIN.exec(head))) return { kind: 'begin', text, ...modesIn(match[1]!) };
  if ((match = END.exec(head)))
    return { kind: match[1] ? 'commit' : 'rollback', text, chains: !!match[3] && !match[2] };
  if ((match = SET_MODES.exec(head))) return { kind: 'setModes', text, ...modesIn(match[1]!) };
  if ((match = SAVEPOINT.exec(head))) {
    const operand = match[2]!.replace(/["`]/g, '').toLowerCase();
    return { kind: match[1] ? 'savepoint' : 'rollbackTo', text, operand };
  }
  return { kind: syntax.implicitCommit.test(head) ? 'implicitCommit' : 'other', text };
}

/** Most texts are one ordinary statement, which their first word shows. */
function isOrdinary(text: string, syntax: Syntax): boolean {
  const semicolon = text.indexOf(';');
  if (semicolon >= 0 && semicolon < text.trimEnd().length - 1) return false;
  syntax.controlWord.lastIndex = skipBlank(text, 0, syntax);
  return !syntax.controlWord.test(text);
}

/** Gives each statement of `text`, or nothing if none of them affects a transaction. */
export function parseControls(text: string | undefined, syntax: Syntax): Control[] | undefined {
  if (text === undefined || isOrdinary(text, syntax)) return undefined;
  const controls = scan(text, syntax).map(({ start, end, head }) =>
    classify(text.slice(start, end), head, syntax),
  );
  return controls.some(({ kind }) => kind !== 'other') ? controls : undefined;
}

export const isEnd = ({ kind }: Control): boolean => kind === 'commit' || kind === 'rollback';

/** Whether these statements, sent outside a transaction, would leave one open. */
export function leavesOpen(controls: readonly Control[] | undefined): boolean {
  const last = controls?.findLast((each) => each.kind === 'begin' || isEnd(each));
  return last?.kind === 'begin' || !!last?.chains;
}
