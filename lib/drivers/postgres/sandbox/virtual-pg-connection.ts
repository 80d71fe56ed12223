import type { Client } from 'pg';
import { PoolError } from '../../../core/index.js';
import { noop } from '../../../core/utils/promises.js';
import type { Session } from '../../../sql/sandbox/sandbox-host.interface.js';
import { shadowOf } from '../../../sql/sandbox/shadow.js';
import type { SessionState, StatementSink } from '../../../sql/sql-connection.js';
import type { Done, Statement } from '../../../sql/statement.js';
import { PgConnection } from '../pg-connection.js';
import { submitQuery } from '../pg-statement.js';
import { decodeSettings } from '../session-settings.js';

const STATUSES = { idle: 'I', open: 'T', failed: 'E' } as const;

/** Looks like the real client, whose socket it cannot reach by `query()` or `end()`. */
function virtualClient(real: Client, session: Session): Client {
  const sink: StatementSink = {
    isOver: false,
    submit: (statement) => session.submit(statement, noop),
    endLease: noop,
  };
  return shadowOf(real, {
    connection: shadowOf(real.connection),
    query: (config: unknown, values: unknown, callback: unknown) =>
      submitQuery(sink, config, values, callback),
    end: (callback?: () => void) => session.close().then(callback),
    getTransactionStatus: () => STATUSES[session.status],
  });
}

/** What a sandbox lends in place of a pg client. */
export class VirtualPgConnection extends PgConnection {
  constructor(
    private readonly real: PgConnection,
    private readonly virtual: Session,
  ) {
    super(virtualClient(real.object, virtual));
    this.onOpened(real.origin);
  }

  override get isPipelined(): boolean {
    return false;
  }

  override get defersBegin(): boolean {
    return false;
  }

  override send(statement: Statement, done: Done): void {
    this.noteSent(statement.text);
    this.virtual.submit(statement, done);
  }

  override stop(ended: Promise<void>, needsServer: () => boolean): Promise<void> {
    this.virtual.stop(needsServer);
    return ended;
  }

  override async inTransaction(): Promise<boolean> {
    await this.virtual.idle();
    return this.virtual.status !== 'idle';
  }

  override applySession(settings: string | undefined): undefined {
    this.virtual.setSettings(decodeSettings(settings));
  }

  /** A commit that the sandbox refuses has certainly not happened. */
  override isRefusal(error: unknown): boolean {
    return error instanceof PoolError || this.real.isRefusal(error);
  }

  protected override sessionState(): SessionState {
    return { ...super.sessionState(), state: this.virtual.activity };
  }
}
