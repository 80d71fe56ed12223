import type { Client, QueryResult } from 'pg';
import { noop } from '../../core/utils/promises.js';
import type { Sender, SqlDialect, TransactionModes } from '../../sql/driver-connection.js';
import { fakeDialect } from '../../sql/fake-dialect.js';
import { parseControls, type Syntax } from '../../sql/parse-controls.js';
import { inTransaction } from './client-internals.js';
import { type PgConnection, submitQuery } from './pg-statement.js';
import { postgresReplication } from './postgres-replication.js';

export const POSTGRES_SYNTAX: Syntax = {
  suspect: /(?:^|;)\s*(?:begin|start|commit|end|rollback|abort|savepoint|set\s+tr|--|\/\*)/i,
  tokens:
    /(--[^\n]*|\/\*[^]*?(?:\*\/|$))|\be'[^'\\]*(?:(?:\\[^]|'')[^'\\]*)*'?|'[^']*'|"[^"]*"|(?<![\w$])(\$(?:[a-z_]\w*)?\$)[^]*?(?:\2|$)|;/gi,
  compound: /^\s*create\b[^]*\bbegin\s+atomic\b/i,
};

const CONFLICTS: unknown[] = ['40001', '40P01'];
/** The classes of error after which a commit may or may not have happened. */
const IN_DOUBT = /^(?:08|57P|58|XX|40003)/;

class PostgresConnection implements PgConnection {
  sender: Sender | undefined = undefined;
  readonly forward: PgConnection['forward'];

  constructor(readonly object: Client) {
    this.forward = object.query.bind(object) as PgConnection['forward'];
    const query = (config: unknown, values: unknown, callback: unknown) => {
      const { sender } = this;
      return sender && !sender.isOver
        ? submitQuery(sender, config, values, callback)
        : this.forward(config, values, callback);
    };
    Object.defineProperty(object, 'query', { value: query, writable: true, configurable: true });
  }

  get defersBegin(): boolean {
    return !(this.object as { pipeline?: boolean }).pipeline;
  }

  parse(text: string) {
    return parseControls(text, POSTGRES_SYNTAX);
  }

  beginStatements({ isolation, readOnly }: TransactionModes): string[] {
    const level = isolation ? ` ISOLATION LEVEL ${isolation.toUpperCase()}` : '';
    const access = readOnly === undefined ? '' : readOnly ? ' READ ONLY' : ' READ WRITE';
    return [`BEGIN${level}${access}`];
  }

  execute(text: string): Promise<QueryResult> {
    return this.forward(text) as Promise<QueryResult>;
  }

  commit(): Promise<boolean> {
    return new Promise((resolve, reject) => {
      this.forward('COMMIT', (error: unknown, result: QueryResult) =>
        error ? reject(error) : resolve(result.command !== 'ROLLBACK'),
      );
    });
  }

  rollback(): Promise<unknown> {
    return this.execute('ROLLBACK');
  }

  inTransaction(): Promise<boolean> {
    const { sender } = this;
    this.sender = undefined;
    try {
      return inTransaction(this.object);
    } finally {
      this.sender = sender;
    }
  }

  async isolation(): Promise<string> {
    const { rows } = await this.execute('SHOW transaction_isolation');
    return (rows[0] as { transaction_isolation: string }).transaction_isolation;
  }

  isRefusal(error: unknown): boolean {
    const { severity, code } = Object(error) as { severity?: string; code?: string };
    return severity !== undefined && severity !== 'FATAL' && !IN_DOUBT.test(code ?? '08');
  }

  isConflict(error: unknown): boolean {
    return CONFLICTS.includes((error as { code?: unknown } | undefined)?.code);
  }

  close(): void {
    this.object.end().catch(noop);
  }
}

export const postgresDialect: SqlDialect<Client> = {
  replication: postgresReplication,
  attach(client) {
    if ('connection' in client) return new PostgresConnection(client);
    if ('getTransactionStatus' in (client as object)) return fakeDialect.attach(client);
    throw new TypeError('This needs a pg client, or a handle on one.');
  },
};
