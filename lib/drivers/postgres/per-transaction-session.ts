import type { Client } from 'pg';
import {
  decodeSettings,
  inlineSettingStatement,
  type Setting,
  settingStatement,
} from './session-settings.js';
import { beforeStatement, type Wire, wireOf } from './client-internals.js';
import { dropNextResult } from './drop-next-result.js';

const COMMENT_OR_QUOTED =
  /--[^\n]*|\/\*.*?\*\/|\be'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|(\$(?:[a-z_]\w*)?\$).*?\1/gis;
const MAY_CONTROL = /\b(begin|start|commit|end|rollback|abort|transaction)\b/i;
/** These read no data, and those that set an isolation level must come before any query. */
const CONTROL = /^\s*($|(begin|start|commit|end|rollback|abort|set\s+transaction)\b)/i;
const END = /^\s*(commit|end|abort|rollback(?!\s+((work|transaction)\s+)?to\b))\b/i;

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
    const { firstQueryAt, ends, goesOn } = outline(text);
    if (goesOn) return REFUSAL;

    let replacement: string | undefined;
    if (firstQueryAt !== undefined && !this.isSent) {
      this.isSent = true;
      // The protocols cannot be mixed: PostgreSQL 18 fails on a simple query that follows no Sync.
      if (isSimple) replacement = this.insertSettings(text, firstQueryAt);
      else this.sendSettings();
    }
    // AND CHAIN starts the next transaction at once, so the status will not show this one's end.
    if (ends) this.isSent = false;
    return replacement;
  }

  private sendSettings(): void {
    const { text, values } = settingStatement(this.settings, true);
    this.wire.parse({ text });
    this.wire.bind({ values });
    this.wire.execute({});
    this.awaited = ['parseComplete', 'dataRow', 'commandComplete'];
  }

  private insertSettings(text: string, at: number): string {
    const statement = `${inlineSettingStatement(this.settings)};`;
    this.inserted = { at, length: statement.length };
    const { stream } = this.wire;
    const isReadByPg = stream.listenerCount('data') > 0;
    if (isReadByPg) this.awaited = ['rowDescription', 'dataRow', 'commandComplete'];
    else dropNextResult(stream);
    return text.slice(0, at) + statement + text.slice(at);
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
      if (status !== 'T') this.isSent = status === 'E';
    }
    return false;
  }
}

/** Where a text first needs the settings, whether it ends a transaction, and whether it then goes on. */
function outline(text: string): { firstQueryAt?: number; ends?: boolean; goesOn?: boolean } {
  if (!MAY_CONTROL.test(text) && text !== '') return { firstQueryAt: 0 };
  const bare = text.replace(COMMENT_OR_QUOTED, (found) => ' '.repeat(found.length));
  const found: ReturnType<typeof outline> = {};
  let at = 0;
  for (const statement of bare.split(';')) {
    if (END.test(statement)) found.ends = true;
    if (!CONTROL.test(statement)) {
      found.firstQueryAt ??= at;
      found.goesOn = found.ends;
    }
    at += statement.length + 1;
  }
  return found;
}
