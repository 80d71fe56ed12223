import type { SqlActivity } from '../core/index.js';
import { readClock } from '../core/utils/clock.js';
import { type CancelAttempt, stopStatement } from './cancel/stop-statement.js';
import { ConnectionSetUp } from './connection-set-up.js';
import { maskStatement } from './mask-statement.js';
import type { Syntax } from './scanner.js';
import type { Done, Executor, ReplyCallback, Statement } from './statement.js';
import type { TransactionModes } from './transaction-modes.interface.js';

/** Decides when, and in which transaction, a connection's statements are sent. */
export interface StatementSink {
  /** Once its lease is over, statements go straight to the driver. */
  readonly isOver: boolean;
  submit(statement: Statement): void;
  /** The connection is back with its factory. */
  endLease(): void;
}

/** What a driver knows of its session at this moment. */
export interface SessionState extends Pick<SqlActivity, 'state' | 'serverId'> {
  /** When the server last answered. */
  readonly answeredAt: number;
}

/** How one server makes settings that end with their transaction. */
export interface LocalSettingsDialect {
  /** The settings that a statement makes. `undefined` stands for one whose name cannot be read. */
  namesIn(statement: Statement): (string | undefined)[];
  /** A query that gives the values of `names`, in order, and then makes `settings`. */
  exchange(names: string[], settings: [string, unknown][]): { text: string; values: unknown[] };
}

/** What an SQL factory has as its `dialect`. */
export interface SqlDialect<T extends object = object> {
  /** The one `SqlConnection` of a driver's object. Throws if the object is not this driver's. */
  connectionOf(object: T): SqlConnection;
}

/**
 * One socket to a server. Statements are caught on the driver's own object, so that none gets past by
 * way of `unwrap()`, a stream or a prepared statement.
 */
export abstract class SqlConnection<T extends object = object> implements Executor {
  private static readonly byObject = new WeakMap<object, SqlConnection>();
  readonly setUp: ConnectionSetUp = new ConnectionSetUp(this);
  private currentSink: StatementSink | undefined = undefined;
  private isIntercepting = false;
  /** The running or last statement of its holder. It is masked only if someone asks. */
  private lastText: string | undefined = undefined;
  private sentAt = 0;
  private stopping: Promise<void> | undefined = undefined;

  constructor(readonly object: T) {
    SqlConnection.byObject.set(object, this);
  }

  static find(object: object): SqlConnection | undefined {
    return SqlConnection.byObject.get(object);
  }

  /** Where the object's statements go now, if not straight to the driver. */
  get sink(): StatementSink | undefined {
    return this.currentSink?.isOver === false ? this.currentSink : undefined;
  }

  /** Has the object's statements go to `sink`, for as long as its lease lasts. */
  divertTo(sink: StatementSink): void {
    this.interceptOnce();
    this.currentSink = sink;
  }

  /** Has only the statements that `call` makes go to `sink`, or with none straight to the driver. */
  through<Result>(sink: StatementSink | undefined, call: () => Result): Result {
    const usual = this.currentSink;
    this.currentSink = sink;
    try {
      return call();
    } finally {
      if (this.currentSink === sink) this.currentSink = usual;
    }
  }

  /** For a factory to call as the connection comes back, before it sends anything. */
  endLease(): void {
    const sink = this.currentSink;
    this.currentSink = undefined;
    sink?.endLease();
    this.lastText = undefined;
  }

  send(statement: Statement, done: Done, begin?: string): void {
    this.noteSent(statement.text);
    statement.write(this, done, begin);
  }

  /** What it has been doing since it was lent. */
  activity(lentAt: number, now: number): SqlActivity {
    const { state, serverId, answeredAt } = this.sessionState();
    const { sentAt } = this;
    const statement = sentAt >= lentAt ? this.maskedText : undefined;
    const since = Math.max(lentAt, state === 'running' ? sentAt : answeredAt);
    return { state, statement, forMillis: Math.max(0, now - since), serverId };
  }

  /** With its literals masked. */
  get runningStatement(): string | undefined {
    return this.sessionState().state === 'running' ? this.maskedText : undefined;
  }

  /** Set while a cancel may be on its way. If it rejects, the connection must be destroyed. */
  get pendingCancel(): Promise<void> | undefined {
    return this.stopping;
  }

  /** Has the server stop the running statement, at each attempt for which `needsServer` says so. */
  stop(ended: Promise<void>, needsServer: () => boolean): Promise<void> {
    const cancel = async (attempt: CancelAttempt) => {
      if (needsServer()) await this.cancel(attempt);
    };
    const stopped = stopStatement(cancel, ended, () => this.afterCancel());
    return (this.stopping = stopped.then(() => (this.stopping = undefined)));
  }

  private get maskedText(): string | undefined {
    const { lastText, syntax } = this;
    return lastText && syntax ? maskStatement(lastText, syntax) : undefined;
  }

  protected noteSent(text: string | undefined): void {
    this.lastText = text;
    this.sentAt = readClock();
  }

  protected interceptOnce(): void {
    if (!this.isIntercepting) this.intercept();
    this.isIntercepting = true;
  }

  protected abstract sessionState(): SessionState;

  /** Asks the server to stop what the session is running. Resolves once it has taken the request. */
  protected abstract cancel(attempt: CancelAttempt): Promise<void>;

  /** Clears whatever a cancel that came too late has left in the session. */
  protected afterCancel(): Promise<unknown> | undefined {
    return undefined;
  }

  /** Whether this is how the server reports a statement that was stopped. */
  abstract isInterruption(error: unknown): boolean;

  /** Patches the driver's object, so that it hands its statements to `sink`. Called once. */
  protected abstract intercept(): void;

  abstract execute(text: string, values: unknown[] | undefined, callback: ReplyCallback): void;

  /** Whether a transaction is open once the statements sent so far have run. It may ask the server. */
  abstract inTransaction(): Promise<boolean>;

  /** A test's fake has none. */
  readonly syntax?: Syntax;

  /** Set if the server has settings that end with a transaction. */
  readonly localSettings?: LocalSettingsDialect;

  /** Whether `BEGIN` can wait for the first statement. */
  abstract readonly defersBegin: boolean;

  /** Whether a `SET TRANSACTION` outside a transaction applies to the next. */
  readonly setsModesAhead: boolean = false;

  abstract beginStatements(modes: TransactionModes): string[];

  abstract endStatement(verb: 'COMMIT' | 'ROLLBACK'): string;

  /** Gives a row whose last column is the open transaction's isolation level. */
  abstract readonly isolationQuery: string;

  /** Whether the server refused a statement, as against not having been heard from. */
  abstract isRefusal(error: unknown): boolean;

  /** Whether this is a serialization failure or a deadlock. */
  abstract isConflict(error: unknown): boolean;

  abstract close(): void;
}
