import { classify, type Control } from '../parse-controls.js';
import { scan } from '../scanner.js';
import type { SandboxHost } from './sandbox-host.interface.js';

/** What one statement of a text means to a sandbox. */
export interface Command extends Omit<Control, 'kind'> {
  readonly kind: Control['kind'] | 'release';
  readonly mayWrite: boolean;
}

const RELEASE = /^release(?: savepoint)? ?(.+)$/i;
const READ = /^\(* ?(?:select|show|set|explain|values|table|describe)\b/i;

/** The text is read again here, since a stream or a prepared statement has not been classified. */
export function readCommands(text: string, { syntax, forbidden }: SandboxHost): Command[] {
  return scan(text, syntax).map(({ start, end, head }) => {
    const command = {
      ...classify(text.slice(start, end), head, syntax),
      mayWrite: !READ.test(head),
    };
    if (forbidden?.test(head)) return { ...command, kind: 'implicitCommit' };
    const operand = RELEASE.exec(head)?.[1]!.replace(/["`]/g, '').toLowerCase();
    return operand ? { ...command, kind: 'release', operand } : command;
  });
}
