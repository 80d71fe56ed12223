import { type SessionState, SqlConnection, type SqlDialect } from './sql-connection.js';
import type { ReplyCallback } from './statement.js';

interface Fake {
  query(text: string): unknown;
  getTransactionStatus?(): string;
}

/**
 * Lets transactions run on a test's fake. Calls join and `afterCommit()` works. Only a fake that keeps
 * a status, as pg's client does, is sent `START TRANSACTION` and the like.
 */
class FakeConnection extends SqlConnection<Fake> {
  readonly defersBegin = false;
  readonly isolationQuery = '';

  protected intercept(): void {}

  execute(text: string, _values: unknown, callback: ReplyCallback): void {
    const isSent = text && 'getTransactionStatus' in this.object;
    new Promise((resolve) => resolve(isSent && this.object.query(text))).then(
      () => callback(undefined, { row: ['read committed'] }),
      callback,
    );
  }

  async inTransaction(): Promise<boolean> {
    return (this.object.getTransactionStatus?.() ?? 'I') !== 'I';
  }

  beginStatements(): string[] {
    return ['START TRANSACTION'];
  }

  endStatement(verb: string): string {
    return verb;
  }

  isRefusal(): boolean {
    return true;
  }

  isConflict(): boolean {
    return false;
  }

  isInterruption(): boolean {
    return false;
  }

  close(): void {}

  protected sessionState(): SessionState {
    return { state: 'idle', serverId: undefined, answeredAt: 0 };
  }

  protected async cancel(): Promise<void> {}
}

export const fakeDialect: SqlDialect = {
  connectionOf: (object) => SqlConnection.find(object) ?? new FakeConnection(object as Fake),
};
