import type { Client } from 'pg';
import type { ConnectionSetUp } from '../../sql/connection-set-up.js';
import { decodeSettings, type Setting, settingStatement } from './session-settings.js';
import { beforeStatement, wireOf } from './client-internals.js';

/** The server's names for the commands that change settings, or that run code which may. */
const CHANGING_COMMANDS: ReadonlySet<string> = new Set(['SET', 'RESET', 'DO', 'CALL']);
const CHANGING_TEXT = /set_config|pg_settings|\bexecute\s/i;

/** RESET ALL leaves the first two alone. */
const RESET_EVERYTHING = 'RESET SESSION AUTHORIZATION; RESET ROLE; RESET ALL';

/** Keeps a borrower's settings on a connection, and knows when they are already there. */
export class ConnectionSession {
  /** What the connection has, unless `isUnknown`. */
  private session: string | undefined;
  private isUnknown = false;

  constructor(
    private readonly client: Client,
    private readonly setUp: ConnectionSetUp,
  ) {
    const wire = wireOf(client);
    beforeStatement(wire, (text) => {
      if (CHANGING_TEXT.test(text)) this.isUnknown = true;
    });
    wire.on('commandComplete', ({ text: command }: { text: string }) => {
      if (CHANGING_COMMANDS.has(command)) {
        this.isUnknown = true;
      } else if (command === 'DISCARD ALL') {
        // It cannot run in a transaction, so no rollback undoes it.
        this.session = undefined;
        this.isUnknown = false;
      }
    });
  }

  /** Runs between loans, so outside any transaction that could roll the settings back. */
  apply(session: string | undefined): Promise<void> | undefined {
    return this.isUnknown || session !== this.session ? this.change(session) : undefined;
  }

  private async change(session: string | undefined): Promise<void> {
    if (this.isUnknown || this.wouldUndoSetUp(session)) {
      await this.client.query(RESET_EVERYTHING);
      await this.setUp.repeat();
      this.session = undefined;
    }
    const resets = decodeSettings(this.session).map(([name]): Setting => [name, null]);
    const settings = [...resets.reverse(), ...decodeSettings(session)];
    if (settings.length > 0) await this.client.query(settingStatement(settings, false));
    this.session = session;
    this.isUnknown = false;
  }

  /** A setting that is dropped goes back to the server's value, and not to a connect hook's. */
  private wouldUndoSetUp(session: string | undefined): boolean {
    if (this.setUp.isEmpty) return false;
    const kept = new Set(decodeSettings(session).map(([name]) => name));
    return decodeSettings(this.session).some(([name]) => !kept.has(name));
  }
}
