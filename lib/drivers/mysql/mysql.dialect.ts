import { errorMonitor } from 'node:events';
import type { Connection, RowDataPacket } from 'mysql2/promise';
import type { Sender, SqlDialect, TransactionModes } from '../../sql/driver-connection.js';
import { parseControls, type Syntax } from '../../sql/parse-controls.js';
import {
  type Command,
  type CoreConnection,
  coreOf,
  divertCommands,
  queueCommand,
} from './core-connection.js';
import { mysqlReplication } from './mysql-replication.js';
import { type MysqlConnection, MysqlStatement } from './mysql-statement.js';
import { inTransaction } from './session-status.js';

/** Overrides a `completion_type` that would open another transaction or hang up. */
const PLAINLY = 'AND NO CHAIN NO RELEASE';
const COMMITTERS = 'alter|create|drop|rename|truncate|lock|grant|revoke|optimize|repair|flush';

export const MYSQL_SYNTAX: Syntax = {
  suspect: new RegExp(
    String.raw`(?:^|;)\s*(?:begin|start|commit|rollback|savepoint|set\s+tr|${COMMITTERS}|--|#|/\*)`,
    'i',
  ),
  tokens:
    /((?:--\s|#)[^\n]*|\/\*(?!M?!)[^]*?(?:\*\/|$))|'[^'\\]*(?:\\[^][^'\\]*)*'?|"[^"\\]*(?:\\[^][^"\\]*)*"?|`[^`]*`|;/g,
  compound: /^\s*(?:create\b[^]*\b(?:procedure|function|trigger|event)\b|begin\s+not\s+atomic\b)/i,
  implicitCommit: new RegExp(
    String.raw`^(?:${COMMITTERS})\b(?!\s+(?:or\s+replace\s+)?temporary\b|\s+prepare\b)`,
    'i',
  ),
};

const DEADLOCK = 1213;
/** MariaDB's serialization failure, with `innodb_snapshot_isolation`. */
const RECORD_CHANGED = 1020;
/** Shutdown, an error during the commit, an interruption and a killed connection. */
const IN_DOUBT: unknown[] = [1053, 1180, 1317, 1927];

class Mysql2Connection implements MysqlConnection {
  sender: Sender | undefined = undefined;
  onDeath: MysqlConnection['onDeath'] = undefined;
  readonly defersBegin = false;
  private readonly core: CoreConnection;
  /** Lets the next command through. mysql2 replaces `addCommand` on closing, so it cannot be kept. */
  private isForwarding = false;

  constructor(readonly object: Connection) {
    this.core = coreOf(object);
    divertCommands(this.core, (command, isStatement) => {
      const { sender, isForwarding } = this;
      this.isForwarding = false;
      if (isForwarding || !sender || sender.isOver || !isStatement) return false;
      sender.submit(new MysqlStatement(command));
      return true;
    });
    this.core.on(errorMonitor as unknown as 'error', (error) => this.onDeath?.(error));
  }

  get isPipelined(): boolean {
    return !!(this.core.config as { pipelining?: unknown }).pipelining;
  }

  forward(command: Command): void {
    this.directly(() => queueCommand(this.core, command));
  }

  resume(): void {
    this.core.resume();
  }

  parse(text: string) {
    return parseControls(text, MYSQL_SYNTAX);
  }

  beginStatements({ isolation, readOnly }: TransactionModes): string[] {
    const access = readOnly === undefined ? '' : readOnly ? ' READ ONLY' : ' READ WRITE';
    const level = isolation ? [`SET TRANSACTION ISOLATION LEVEL ${isolation.toUpperCase()}`] : [];
    return [...level, `START TRANSACTION${access}`];
  }

  execute(text: string) {
    return this.directly(() => this.object.query<RowDataPacket[]>(text));
  }

  commit(): Promise<boolean> {
    return this.execute(`COMMIT ${PLAINLY}`).then(() => true);
  }

  rollback(): Promise<unknown> {
    return this.execute(`ROLLBACK ${PLAINLY}`);
  }

  inTransaction(): Promise<boolean> {
    return this.directly(() => inTransaction(this.object));
  }

  async isolation(): Promise<string> {
    const sql = "SHOW VARIABLES WHERE Variable_name IN ('transaction_isolation', 'tx_isolation')";
    const options = { sql, rowsAsArray: true, nestTables: false, typeCast: true };
    const [rows] = await this.directly(() => this.object.query<RowDataPacket[]>(options));
    return String(rows[0]![1]).toLowerCase().replace('-', ' ');
  }

  isRefusal(error: unknown): boolean {
    const { sqlState, errno, fatal } = Object(error) as Record<string, unknown>;
    return !!sqlState && !fatal && !IN_DOUBT.includes(errno);
  }

  isConflict(error: unknown): boolean {
    const errno = (error as { errno?: unknown } | undefined)?.errno;
    return errno === DEADLOCK || errno === RECORD_CHANGED;
  }

  close(): void {
    this.object.destroy();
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
  replication: mysqlReplication,
  attach(connection) {
    if ('connection' in connection) return new Mysql2Connection(connection);
    throw new TypeError('This needs a connection from mysql2/promise, or a handle on one.');
  },
};
