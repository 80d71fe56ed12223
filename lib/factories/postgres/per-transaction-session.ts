import type { Client } from 'pg';
import { decodeSettings, settingStatement } from './session-settings.js';
import { beforeStatement, type Wire, wireOf } from './session-wire.js';

const COMMENT_OR_QUOTED =
  /--[^\n]*|\/\*.*?\*\/|\be'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|(\$(?:[a-z_]\w*)?\$).*?\1/gis;
const MAY_CONTROL = /\b(begin|start|commit|end|rollback|abort|transaction)\b/i;
/** These read no data, and the last must come before a transaction's first query. */
const CONTROLS = /^(begin|start|commit|end|rollback|abort|set\s+transaction)\b/i;
const ENDS = /^(commit|end|abort|rollback(?!\s+((work|transaction)\s+)?to\b))\b/i;

/** Sent in place of the text, so that the refusal takes the path of any other error. */
const REFUSAL = `DO $$ BEGIN RAISE feature_not_supported USING MESSAGE =
  'Statements that follow COMMIT or ROLLBACK in one text would run without the session''s settings. Send them separately.';
END $$`;

/**
 * Gives each transaction a borrower's settings, and leaves none on the connection, which a proxy may
 * hand to another client. They are written just before the transaction's first statement, with no
 * Sync between. So even a lone statement shares a transaction with them, and they cost no round trip.
 */
export class PerTransactionSession {
  private readonly wire: Wire;
  private statement: ReturnType<typeof settingStatement> | undefined;
  /** The server's last word: `I` outside a transaction, `T` in one, `E` in one that has failed. */
  private status = 'I';
  /** Whether the transaction in progress has been sent the settings. */
  private isSent = false;
  /** The next reply to the settings. pg has not asked for these, and must not see them. */
  private awaited: 'parseComplete' | 'dataRow' | 'commandComplete' | undefined;
  /** Whether the running statement follows the settings in the simple protocol, which has no Sync. */
  private lacksSync = false;

  constructor(client: Client) {
    if ((client as { pipeline?: boolean }).pipeline) {
      throw new TypeError("sessionScope: 'transaction' cannot be used with pg's pipeline mode.");
    }
    const wire = (this.wire = wireOf(client));
    beforeStatement(wire, (text, isSimple) => this.beforeStatement(text, isSimple));
    const emit = wire.emit.bind(wire);
    wire.emit = (event: string, ...args: unknown[]) =>
      this.takeReply(event, args[0]) || emit(event, ...args);
  }

  apply(session: string | undefined): undefined {
    this.statement = session ? settingStatement(decodeSettings(session), true) : undefined;
  }

  private beforeStatement(text: string, isSimple: boolean): string | void {
    if (!this.statement) return;
    if (MAY_CONTROL.test(text)) {
      const statements = splitStatements(text);
      const end = statements.findIndex((statement) => ENDS.test(statement));
      if (end >= 0 && !areControls(statements.slice(end))) return REFUSAL;
      if (areControls(statements)) {
        // AND CHAIN starts the next transaction at once, so the status will not show this one's end.
        if (end >= 0) this.isSent = false;
        return;
      }
      this.sendSettings(isSimple);
      if (end >= 0) this.isSent = false;
    } else {
      this.sendSettings(isSimple);
    }
  }

  private sendSettings(isSimple: boolean): void {
    if (this.isSent || this.status === 'E') return;
    this.isSent = true;
    const { text, values } = this.statement!;
    this.wire.parse({ text });
    this.wire.bind({ values });
    this.wire.execute({});
    this.awaited = 'parseComplete';
    this.lacksSync = isSimple;
  }

  /** Returns whether the message is kept from pg. */
  private takeReply(event: string, message: unknown): boolean {
    if (event === this.awaited) {
      this.awaited =
        event === 'parseComplete' ? 'dataRow' : event === 'dataRow' ? 'commandComplete' : undefined;
      return true;
    }
    if (event === 'errorMessage' && this.awaited) {
      this.awaited = undefined;
      // The server now skips the statement and waits for a Sync, and a proxy would lose count.
      if (this.lacksSync) this.wire.stream.destroy();
    } else if (event === 'readyForQuery') {
      return this.takeStatus((message as { status: string }).status);
    }
    return false;
  }

  private takeStatus(status: string): boolean {
    // From PostgreSQL 18, the transaction that the settings began stays open until a Sync.
    const needsSync = this.lacksSync && this.status === 'I' && status === 'T';
    this.lacksSync = false;
    if (needsSync) {
      this.wire.sync();
      return true;
    }
    this.status = status;
    if (status === 'I') this.isSent = false;
    return false;
  }
}

function splitStatements(text: string): string[] {
  const statements = text.replace(COMMENT_OR_QUOTED, ' ').split(';');
  return statements.map((statement) => statement.trim()).filter(Boolean);
}

function areControls(statements: string[]): boolean {
  return statements.every((statement) => CONTROLS.test(statement));
}
