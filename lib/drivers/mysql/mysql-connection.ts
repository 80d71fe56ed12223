import { errorMonitor } from 'node:events';
import type { RowDataPacket } from 'mysql2';
import type { Connection } from 'mysql2/promise';
import type { CancelAttempt } from '../../sql/cancel/stop-statement.js';
import type { ServerAddress } from '../../sql/factory/server-address.js';
import { type SessionState, SqlConnection, type SqlDialect } from '../../sql/sql-connection.js';
import type { ReplyCallback } from '../../sql/statement.js';
import type { TransactionModes } from '../../sql/transaction-modes.interface.js';
import type { ConnectionHealth } from './connection-health.js';
import {
  type Command,
  type CoreConnection,
  coreOf,
  divertCommands,
  isBusy,
  queueCommand,
} from './core-connection.js';
import { killQuery } from './kill-query.js';
import type { SessionIdentity } from './kill-session.js';
import type { MysqlConfig } from './mysql-factory-options.interface.js';
import { MysqlStatement, type MysqlTarget } from './mysql-statement.js';
import { MYSQL_SYNTAX } from './mysql.syntax.js';
import { AS_TEXT } from './select-row.js';
import { SessionStatus } from './session-status.js';

/** A deadlock, MariaDB's serialization failure, and a conflict in group replication. */
const CONFLICTS: unknown[] = [1213, 1020, 3101];
/** Shutdown, an error during the commit, an interruption and a killed connection. */
const IN_DOUBT: unknown[] = [1053, 1180, 1317, 1927];
const QUERY_INTERRUPTED = 1317;
/** "Sort aborted", which is how a killed `ORDER BY` may end. */
const SORT_ABORTED = 1028;

/** What the factory knows of a connection that it has opened. */
export interface Origin {
  readonly health: ConnectionHealth;
  readonly identity: SessionIdentity | undefined;
  readonly address: ServerAddress | undefined;
  /** Settings that lead to the same server, wherever the host's name points by then. */
  readonly sameServer: MysqlConfig;
  /** With `resetSession`, the statement that brings back what the handshake had set. */
  readonly restoreSession: string | undefined;
}

/** One mysql2 connection, with all that the pool knows of it. */
export class MysqlConnection extends SqlConnection<Connection> implements MysqlTarget {
  override readonly syntax = MYSQL_SYNTAX;
  readonly defersBegin = false;
  override readonly setsModesAhead = true;
  readonly isolationQuery =
    "SHOW VARIABLES WHERE Variable_name IN ('transaction_isolation', 'tx_isolation')";
  readonly core: CoreConnection = coreOf(this.object);
  readonly status = new SessionStatus(this.core);
  private opened: Origin | undefined = undefined;
  private onDeath: ((error: unknown) => void) | undefined = undefined;
  /** Lets the next command through. mysql2 replaces `addCommand` on closing, so it cannot be kept. */
  private isForwarding = false;

  static of(connection: Connection): MysqlConnection {
    const known = SqlConnection.find(connection);
    return known instanceof MysqlConnection ? known : new MysqlConnection(connection);
  }

  /** Only a connection that the factory has opened has one. */
  get origin(): Origin {
    return this.opened!;
  }

  onOpened(origin: Origin): void {
    this.opened = origin;
    this.status.reportTo(origin.health);
    this.interceptOnce();
  }

  get isPipelined(): boolean {
    return !!(this.core.config as { pipelining?: unknown }).pipelining;
  }

  watchDeath(listener: ((error: unknown) => void) | undefined): void {
    this.onDeath = listener;
  }

  forward(command: Command): void {
    this.directly(() => queueCommand(this.core, command));
  }

  execute(sql: string, values: unknown[] | undefined, callback: ReplyCallback): void {
    this.directly(() =>
      this.core.query<RowDataPacket[][]>({ ...AS_TEXT, sql, values }, (error, rows) =>
        callback(error, { row: rows?.[0] }),
      ),
    );
  }

  async inTransaction(): Promise<boolean> {
    if (!this.status.isKnown) await this.directly(() => this.object.query('DO 0'));
    return this.status.isInTransaction;
  }

  beginStatements({ isolation, readOnly }: TransactionModes): string[] {
    const access = readOnly === undefined ? '' : readOnly ? ' READ ONLY' : ' READ WRITE';
    const level = isolation ? [`SET TRANSACTION ISOLATION LEVEL ${isolation.toUpperCase()}`] : [];
    return [...level, `START TRANSACTION${access}`];
  }

  endStatement(verb: 'COMMIT' | 'ROLLBACK'): string {
    return this.status.endStatement(verb);
  }

  isRefusal(error: unknown): boolean {
    const { sqlState, errno, fatal } = Object(error) as Record<string, unknown>;
    return !!sqlState && !fatal && !IN_DOUBT.includes(errno);
  }

  isConflict(error: unknown): boolean {
    return CONFLICTS.includes((error as { errno?: unknown } | undefined)?.errno);
  }

  isInterruption(error: unknown): boolean {
    const { errno } = error as { errno?: unknown };
    return errno === QUERY_INTERRUPTED || errno === SORT_ABORTED;
  }

  close(): void {
    this.object.destroy();
  }

  protected sessionState(): SessionState {
    const { core, status } = this;
    const state = isBusy(core) ? 'running' : status.isInTransaction ? 'idleInTransaction' : 'idle';
    return { state, serverId: core.threadId, answeredAt: status.lastActiveAt };
  }

  protected async cancel(attempt: CancelAttempt): Promise<void> {
    if (!this.opened) throw new Error('Only a connection from mysqlFactory() can be cancelled.');
    await killQuery({ ...this.opened, connection: this.object }, attempt);
  }

  /** A kill that finds the session between two statements may stay pending, and this takes it. */
  protected override afterCancel(): Promise<unknown> {
    return new Promise((resolve) => this.execute('DO SLEEP(0)', undefined, resolve));
  }

  protected intercept(): void {
    divertCommands(this.core, (command, kind) => {
      const { sink, isForwarding } = this;
      this.isForwarding = false;
      if (isForwarding || !kind) return false;
      if (!sink)
        return (this.noteSent(command.sql ?? command.statement?.query ?? command.query), false);
      sink.submit(new MysqlStatement(command, kind === 'reset'));
      return true;
    });
    this.core.on(errorMonitor as unknown as 'error', (error) => this.onDeath?.(error));
  }

  private directly<Result>(send: () => Result): Result {
    this.isForwarding = true;
    try {
      return send();
    } finally {
      this.isForwarding = false;
    }
  }
}

export const mysqlDialect: SqlDialect<Connection> = {
  connectionOf(connection) {
    if ('connection' in connection) return MysqlConnection.of(connection);
    throw new TypeError('This needs a connection from mysql2/promise, or a handle on one.');
  },
};
