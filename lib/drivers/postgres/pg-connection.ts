import type { Client, ClientConfig, CustomTypesConfig, QueryArrayResult } from 'pg';
import { noop } from '../../core/utils/promises.js';
import type { CancelAttempt } from '../../sql/cancel/stop-statement.js';
import type { ServerAddress } from '../../sql/factory/server-address.js';
import { fakeDialect } from '../../sql/fake-dialect.js';
import {
  type SessionState,
  SqlConnection,
  type SqlDialect,
  type StatementSink,
} from '../../sql/sql-connection.js';
import type { ReplyCallback } from '../../sql/statement.js';
import type { TransactionModes } from '../../sql/transaction-modes.interface.js';
import { cancelRequest } from './cancel-request.js';
import type { ClientHealth } from './client-health.js';
import { activeQuery, internals, isInstrumented } from './client-internals.js';
import { ConnectionSession } from './connection-session.js';
import { POSTGRES_LOCAL_SETTINGS } from './local-settings.js';
import { PerTransactionSession } from './per-transaction-session.js';
import { submitQuery, textOf } from './pg-statement.js';
import type { PgTarget, TransactionStatus } from './pg-target.interface.js';
import { POSTGRES_SYNTAX } from './postgres.syntax.js';
import type { CachePolicy } from './statement-cache/cache-policy.js';
import { StatementCache } from './statement-cache/statement-cache.js';

const CONFLICTS: unknown[] = ['40001', '40P01'];
/** The classes of error after which a commit may or may not have happened. */
const IN_DOUBT = /^(?:08|57P|58|XX|40003)/;

const QUERY_CANCELED = '57014';

const AS_TEXT = { getTypeParser: () => String };

const SESSIONS = { connection: ConnectionSession, transaction: PerTransactionSession };
export type SessionScope = keyof typeof SESSIONS;

/** What the factory knows of a client that it has opened. */
export interface Origin {
  readonly config: ClientConfig;
  readonly address: ServerAddress | undefined;
  readonly health: ClientHealth;
}

type Query = (config: unknown, values?: unknown, callback?: unknown) => unknown;

/** One pg client, with all that the pool knows of it. */
export class PgConnection extends SqlConnection<Client> implements PgTarget {
  override readonly syntax = POSTGRES_SYNTAX;
  override readonly localSettings = POSTGRES_LOCAL_SETTINGS;
  readonly isolationQuery = 'SHOW transaction_isolation';
  private reported: TransactionStatus | undefined = undefined;
  private opened: Origin | undefined = undefined;
  private session: ConnectionSession | PerTransactionSession | undefined = undefined;
  private cache: StatementCache | undefined = undefined;
  /** Where statements go while no lease orders them, if not straight to pg. */
  private unordered: StatementSink | undefined = undefined;
  /** The `query()` that the client had before its statements were diverted. */
  private query: Query | undefined = undefined;
  private divertingQuery: Query | undefined = undefined;
  /** Set during `callWrapper()`. */
  private wrapperCall: { types: CustomTypesConfig | undefined; isDiverted: boolean } | undefined;

  protected constructor(client: Client) {
    super(client);
    // Read off the wire, because pg keeps it only since 8.21.
    client.connection.prependListener(
      'readyForQuery',
      ({ status }: { status: TransactionStatus }) => (this.reported = status),
    );
  }

  static of(client: Client): PgConnection {
    const known = SqlConnection.find(client);
    return known instanceof PgConnection ? known : new PgConnection(client);
  }

  /** Only a client that the factory has opened has one. */
  get origin(): Origin {
    return this.opened!;
  }

  onOpened(origin: Origin): void {
    this.opened = origin;
    this.interceptOnce();
  }

  get statementCache(): StatementCache | undefined {
    return this.cache;
  }

  /** From now on every statement passes the cache, those of a plain `pool.use()` too. */
  startStatementCache(policy: CachePolicy): void {
    if (this.isPipelined)
      throw new TypeError("poolPreparedStatements cannot be used with pg's pipeline mode.");
    this.cache = new StatementCache(this, policy);
    this.unordered = { isOver: false, submit: (each) => this.send(each, noop), endLease: noop };
    this.interceptOnce();
  }

  get lastStatus(): TransactionStatus | undefined {
    return this.reported;
  }

  /** The server's last word on the transaction, or `undefined` while a statement is in flight. */
  get status(): TransactionStatus | undefined {
    return internals(this.object).readyForQuery ? this.reported : undefined;
  }

  get isPipelined(): boolean {
    return (this.object as { pipeline?: boolean }).pipeline === true;
  }

  /** A tracer would not see a `BEGIN` that a statement carries, and drops it if it rewrites that one. */
  get defersBegin(): boolean {
    return !this.isPipelined && !this.hasWrapper && !isInstrumented(this.object);
  }

  /** Whether tenant settings are written with each transaction, and so with the pool's own statements. */
  get hasPerTransactionSession(): boolean {
    return this.session instanceof PerTransactionSession;
  }

  /** Whether a connect listener has put its own function around the client's `query()`. */
  get hasWrapper(): boolean {
    return this.object.query !== this.divertingQuery;
  }

  /** Calls that function, and has what it sends go to `sink`. */
  callWrapper(sink: StatementSink, args: unknown[], types: CustomTypesConfig | undefined): unknown {
    const { object } = this;
    const call = (this.wrapperCall = { types, isDiverted: false });
    const running = activeQuery(object);
    try {
      return this.through(sink, () => (object.query as Query)(...(args as [unknown])));
    } finally {
      this.wrapperCall = undefined;
      // One that calls pg's prototype goes round the queue, and so has to sit below it.
      if (!call.isDiverted && activeQuery(object) !== running) this.intercept();
    }
  }

  /** Gives it a borrower's tenant settings. Without a `scope`, the first call finds out which suits. */
  applySession(settings: string | undefined, scope?: SessionScope): Promise<void> | undefined {
    return this.session ? this.session.apply(settings) : this.startSession(settings, scope);
  }

  forward(config: unknown, values?: unknown, callback?: unknown): unknown {
    if (this.query) return this.query(config, values, callback);
    return (this.object.query as Query)(config, values, callback);
  }

  execute(text: string, values: unknown[] | undefined, callback: ReplyCallback): void {
    // A row comes as an array of texts, whatever type parsers the app has set.
    const config = values ? { text, values, rowMode: 'array', types: AS_TEXT } : text;
    this.forward(
      config,
      undefined,
      (error: unknown, all?: QueryArrayResult | QueryArrayResult[]) => {
        // A connect hook's text may have several statements.
        const result = Array.isArray(all) ? all.at(-1) : all;
        callback(error, result && { command: result.command, row: result.rows[0] });
      },
    );
  }

  async inTransaction(): Promise<boolean> {
    // pg rejects a failed query before it has the new status. An empty one is allowed in any state.
    if (!this.status) await this.forward('');
    return this.reported !== 'I';
  }

  beginStatements({ isolation, readOnly }: TransactionModes): string[] {
    const level = isolation ? ` ISOLATION LEVEL ${isolation.toUpperCase()}` : '';
    const access = readOnly === undefined ? '' : readOnly ? ' READ ONLY' : ' READ WRITE';
    return [`BEGIN${level}${access}`];
  }

  endStatement(verb: string): string {
    return verb;
  }

  isRefusal(error: unknown): boolean {
    const { severity, code } = Object(error) as { severity?: string; code?: string };
    return severity !== undefined && severity !== 'FATAL' && !IN_DOUBT.test(code ?? '08');
  }

  isConflict(error: unknown): boolean {
    return CONFLICTS.includes((error as { code?: unknown } | undefined)?.code);
  }

  isInterruption(error: unknown): boolean {
    return (error as { code?: unknown }).code === QUERY_CANCELED;
  }

  close(): void {
    this.object.end().catch(noop);
  }

  protected sessionState(): SessionState {
    const { status } = this;
    const state = !status ? 'running' : status === 'I' ? 'idle' : 'idleInTransaction';
    const answeredAt = this.opened?.health.lastActiveAt ?? 0;
    return { state, serverId: internals(this.object).processID, answeredAt };
  }

  protected async cancel(attempt: CancelAttempt): Promise<void> {
    if (!this.opened) throw new Error('Only a client from postgresFactory() can be cancelled.');
    const { config, address } = this.origin;
    return cancelRequest({ client: this.object, config, address }, attempt);
  }

  protected intercept(): void {
    const { object } = this;
    // Each checkout of a transaction, and each drop-in, may have listeners on this one client.
    object.setMaxListeners(0);
    const original = (this.query = object.query.bind(object) as Query);
    const query: Query = (...args) => {
      const { wrapperCall, sink = this.unordered } = this;
      if (wrapperCall) wrapperCall.isDiverted = true;
      if (sink) return submitQuery(sink, args[0], args[1], args[2], wrapperCall?.types);
      this.noteSent(textOf((args[0] as { cursor?: unknown } | undefined)?.cursor ?? args[0]));
      // A tracer looks for the callback in the last argument.
      return original(...args);
    };
    this.divertingQuery = query;
    Object.defineProperty(object, 'query', { value: query, writable: true, configurable: true });
  }

  private async startSession(settings: string | undefined, scope?: SessionScope): Promise<void> {
    this.session = new SESSIONS[scope ?? (await this.findScope())](this.object, this.setUp);
    await this.session.apply(settings);
  }

  /** A proxy that pools connections gives its client a process id of its own making. */
  private async findScope(): Promise<SessionScope> {
    const { rowCount } = await this.object.query('SELECT WHERE pg_catalog.pg_backend_pid() = $1', [
      internals(this.object).processID,
    ]);
    return rowCount === 1 ? 'connection' : 'transaction';
  }
}

export const postgresDialect: SqlDialect<Client> = {
  connectionOf(client) {
    if ('connection' in client) return PgConnection.of(client);
    if ('getTransactionStatus' in (client as object)) return fakeDialect.connectionOf(client);
    throw new TypeError('This needs a pg client, or a handle on one.');
  },
};
