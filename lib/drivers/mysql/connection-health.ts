import type { Connection } from 'mysql2/promise';
import type { CreateContext } from '../../core/interfaces/pooled-object-factory.interface.js';
import type { FailoverWatch } from '../../sql/factory/failover-watch.js';
import { selectRow, unlessRefused } from './select-row.js';
import type { SessionListener, SessionStatus } from './session-status.js';

const ER_UNKNOWN_STMT_HANDLER = 1243;
const ER_OPTION_PREVENTS_STATEMENT = 1290;
const ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION = 1792;

const SERVER_IS_READ_ONLY = new Set([
  1836, // ER_READ_ONLY_MODE
  1874, // ER_INNODB_READ_ONLY
]);

/** Errors that come from the state of one session, and that a rollback does not cure. */
const SESSION_IS_STUCK = new Set([
  1047, // ER_UNKNOWN_COM_ERROR, from a Galera node that has left its cluster
  1099, // ER_TABLE_NOT_LOCKED_FOR_WRITE, under a LOCK TABLES
  1100, // ER_TABLE_NOT_LOCKED, likewise
  1223, // ER_CANT_UPDATE_WITH_READLOCK
  1461, // ER_MAX_PREPARED_STMT_COUNT_REACHED
  1615, // ER_NEED_REPREPARE
  1820, // ER_MUST_CHANGE_PASSWORD
]);

// MySQL 8 and MariaDB before 11.1 each have only one of the last two.
const SESSION_SETTINGS = "'tx_read_only', 'transaction_read_only'";
const ALL_SETTINGS = `'read_only', 'innodb_read_only', ${SESSION_SETTINGS}`;

/** Tells from a connection's errors, whoever catches them, that it should not be lent again. */
export class ConnectionHealth implements SessionListener {
  /** A write was refused, and only a query can tell whether the session or the transaction did. */
  needsCheck = false;
  private isReadOnlyByDesign = false;

  constructor(
    private readonly connection: Connection,
    private readonly status: SessionStatus,
    private readonly context: CreateContext,
    private readonly failover: FailoverWatch,
  ) {}

  get isReplica(): boolean {
    return this.isReadOnlyByDesign;
  }

  /** A replica stores a privileged user's write, and any user's unless it has `read_only`. */
  makeReadOnly(): Promise<unknown> {
    this.isReadOnlyByDesign = true;
    return this.connection.query('SET SESSION TRANSACTION READ ONLY');
  }

  onDeath(cause: Error): void {
    this.context.invalidate(cause);
  }

  onError(errno: number, message: string, isPrepared: boolean): void {
    // The same number serves for other options, such as secure_file_priv.
    const isReadOnlyOption = errno === ER_OPTION_PREVENTS_STATEMENT && /read.only/.test(message);
    if (isReadOnlyOption || SERVER_IS_READ_ONLY.has(errno)) {
      if (!this.isReplica) this.failover.sawReadOnly();
    } else if (errno === ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION) {
      this.needsCheck = !this.isReplica;
    } else if (SESSION_IS_STUCK.has(errno) || (errno === ER_UNKNOWN_STMT_HANDLER && isPrepared)) {
      this.context.retire('object');
    }
  }

  /** Tells a new connection that can write from one that is read-only. */
  async checkNew(): Promise<void> {
    if ((await this.isAnyOn(ALL_SETTINGS)) === false) this.failover.sawWritable();
  }

  async check(): Promise<void> {
    this.needsCheck = false;
    if (!(await this.isAnyOn(SESSION_SETTINGS))) return;
    if (this.status.hasOwnAccessMode) this.context.retire('object');
    else this.failover.sawReadOnly();
  }

  private isAnyOn(names: string): Promise<boolean | undefined> {
    const sql = `SHOW SESSION VARIABLES WHERE Variable_name IN (${names}) AND Value <> 'OFF'`;
    return selectRow(this.connection, sql).then((row) => row.length > 0, unlessRefused);
  }
}
