import type { Client } from 'pg';
import { classify, isEnd, parseControls } from '../../sql/parse-controls.js';
import { scan, skipBlank } from '../../sql/scanner.js';
import { beforeStatement, type Wire, wireOf } from './client-internals.js';
import { dropNextResults } from './drop-next-results.js';
import { POSTGRES_SYNTAX } from './postgres.syntax.js';
import {
  decodeSettings,
  inlineSettingStatement,
  modeStatements,
  setLocalStatement,
  type Setting,
  settingStatement,
} from './session-settings.js';

/** These take no snapshot, so what follows them may rely on there being none yet. */
const TAKES_NO_SNAPSHOT = /(?:lock|set|reset|show|savepoint)\b/iy;

/** Sent in place of the text, so that the refusal takes the path of any other error. */
const REFUSAL = `DO $$ BEGIN RAISE feature_not_supported USING MESSAGE =
  'Statements that follow COMMIT or ROLLBACK in one text would run without the session''s settings. Send them separately.';
END $$`;

/**
 * Gives each transaction a borrower's settings, and leaves none on the connection, which a proxy may
 * hand to another client. They are written with the transaction's first statement. So even a lone
 * statement shares a transaction with them, and they cost no round trip.
 */
export class PerTransactionSession {
  private readonly wire: Wire;
  private settings: Setting[] = [];
  /** Whether the transaction in progress has been sent the settings, or has failed. */
  private isSent = false;
  /** The modes that the transaction's `BEGIN` and `SET TRANSACTION` gave. Unset outside a block. */
  private modes: string | undefined;
  /** The replies to the settings that are still to come. pg did not ask, and must not see them. */
  private awaited: string[] = [];
  /** Where the settings were put in the running statement's text. */
  private inserted: { at: number; length: number } | undefined;

  constructor(client: Client) {
    if ((client as { pipeline?: boolean }).pipeline) {
      throw new TypeError("A session for each transaction cannot be used with pg's pipeline mode.");
    }
    const wire = (this.wire = wireOf(client));
    beforeStatement(wire, (text, isSimple) => this.beforeStatement(text, isSimple));
    const emit = wire.emit.bind(wire);
    wire.emit = (event: string, ...args: unknown[]) =>
      this.takeReply(event, args[0]) || emit(event, ...args);
  }

  apply(session: string | undefined): undefined {
    this.settings = decodeSettings(session);
  }

  private beforeStatement(text: string, isSimple: boolean): string | undefined {
    if (this.settings.length === 0) return undefined;
    const { firstQueryAt, modes, ends, goesOn } = outline(text);
    if (goesOn) return REFUSAL;
    if (modes !== undefined) this.modes = `${this.modes ?? ''} ${modes}`;

    let replacement: string | undefined;
    if (firstQueryAt !== undefined && !this.isSent) {
      this.isSent = true;
      TAKES_NO_SNAPSHOT.lastIndex = skipBlank(text, firstQueryAt, POSTGRES_SYNTAX);
      const needsQuery = this.modes === undefined || !TAKES_NO_SNAPSHOT.test(text);
      const commands = modeStatements(this.settings, this.modes ?? '');
      if (!needsQuery) commands.push(...this.settings.map(setLocalStatement));
      // The protocols cannot be mixed: PostgreSQL 18 fails on a simple query that follows no Sync.
      if (isSimple) replacement = this.insertSettings(commands, needsQuery, text, firstQueryAt);
      else this.sendSettings(commands, needsQuery);
    }
    // AND CHAIN starts the next transaction at once, so the status will not show this one's end.
    if (ends) this.isSent = false;
    return replacement;
  }

  private sendSettings(commands: string[], needsQuery: boolean): void {
    const send = ({ text, values }: { text: string; values?: unknown[] }, ...replies: string[]) => {
      this.wire.parse({ text });
      this.wire.bind({ values });
      this.wire.execute({});
      this.awaited.push('parseComplete', ...replies, 'commandComplete');
    };
    for (const text of commands) send({ text });
    if (needsQuery) send(settingStatement(this.settings, true), 'dataRow');
  }

  private insertSettings(commands: string[], needsQuery: boolean, text: string, at: number) {
    const statements = needsQuery ? [...commands, inlineSettingStatement(this.settings)] : commands;
    const inserted = `${statements.join(';')};`;
    this.inserted = { at, length: inserted.length };
    const { stream } = this.wire;
    const isReadByPg = stream.listenerCount('data') > 0;
    if (isReadByPg) {
      this.awaited = commands.map(() => 'commandComplete');
      if (needsQuery) this.awaited.push('rowDescription', 'dataRow', 'commandComplete');
    } else {
      dropNextResults(stream, statements.length);
    }
    return text.slice(0, at) + inserted + text.slice(at);
  }

  /** Returns whether the message is kept from pg. */
  private takeReply(event: string, message: unknown): boolean {
    if (event === this.awaited[0]) {
      this.awaited.shift();
      return true;
    }
    if (event === 'errorMessage') {
      this.awaited = [];
      const error = message as { position?: string };
      if (this.inserted && Number(error.position) > this.inserted.at) {
        error.position = String(Number(error.position) - this.inserted.length);
      }
    } else if (event === 'readyForQuery') {
      this.inserted = undefined;
      const { status } = message as { status: string };
      if (status === 'I') this.modes = undefined;
      if (status !== 'T') this.isSent = status === 'E';
    }
    return false;
  }
}

interface Outline {
  /** Where it first needs the settings. */
  firstQueryAt?: number;
  /** The modes that it gives its transaction before that, if it has a `BEGIN` or gives any. */
  modes?: string;
  ends?: boolean;
  /** Whether a query follows that end. */
  goesOn?: boolean;
}

function outline(text: string): Outline {
  if (!parseControls(text, POSTGRES_SYNTAX))
    return skipBlank(text, 0, POSTGRES_SYNTAX) < text.length ? { firstQueryAt: 0 } : {};
  const found: Outline = {};
  for (const { start, head } of scan(text, POSTGRES_SYNTAX)) {
    const control = classify('', head, POSTGRES_SYNTAX);
    if (isEnd(control)) {
      found.ends = true;
    } else if (control.kind === 'begin' || control.kind === 'setModes') {
      if (found.firstQueryAt === undefined) found.modes = `${found.modes ?? ''} ${control.operand}`;
    } else if (control.kind !== 'rollbackTo') {
      found.firstQueryAt ??= start;
      found.goesOn = found.ends;
    }
  }
  return found;
}
