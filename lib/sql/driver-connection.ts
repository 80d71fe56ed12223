import type { Replication } from './replicas/replication.interface.js';

export type IsolationLevel =
  'read uncommitted' | 'read committed' | 'repeatable read' | 'serializable';

export interface TransactionModes {
  readonly isolation?: IsolationLevel | undefined;
  readonly readOnly?: boolean | undefined;
}

/** What a statement does to a transaction. */
export interface Control extends TransactionModes {
  readonly kind:
    | 'begin'
    | 'commit'
    | 'rollback'
    | 'setModes'
    | 'savepoint'
    | 'rollbackTo'
    | 'implicitCommit'
    | 'other';
  readonly text: string;
  /** What follows a `BEGIN`, or a savepoint's name. */
  readonly operand?: string;
  /** `AND CHAIN` was asked for. */
  readonly chains?: boolean;
}

/** Hears how a statement ended. `mayHaveEnded` says that it may have ended the transaction too. */
export type Done = (error: unknown, mayHaveEnded?: boolean) => void;

/** One call of a driver's `query()`, which can be sent later, or answered without being sent. */
export interface Statement {
  readonly text: string | undefined;
  /** Whether it can stay open until a reader has finished with it, as a cursor does. */
  readonly mayStream: boolean;
  /** Whether it has such a reader. */
  readonly isStream: boolean;
  /** Whether the driver may send it before earlier ones have been answered. */
  mayOverlap(driver: DriverConnection, inTransaction: boolean): boolean;
  /** Whether `send()` can put a `BEGIN` in the same round trip. */
  readonly carriesBegin: boolean;
  /** Never throws. */
  send(driver: DriverConnection, done: Done, begin?: string): void;
  /** Succeeds in the server's place. */
  answer(command: string): void;
  refuse(error: unknown): void;
  /** Stops a stream. */
  abort(driver: DriverConnection, error: unknown): void;
  /** Runs the statements of one text in turn. Returns `false` if the driver would not run them. */
  split(texts: string[], submit: (part: Statement) => void): boolean;
}

/** Decides when, and in which transaction, statements are sent. */
export interface Sender {
  /** Once its loan is over, statements go straight to the driver. */
  readonly isOver: boolean;
  submit(statement: Statement): void;
}

/**
 * A driver's connection, with its statements diverted to `sender`. They are caught on the object
 * itself, so that none gets past by way of `unwrap()`, a stream or a prepared statement.
 */
export interface DriverConnection {
  readonly object: object;
  sender: Sender | undefined;
  /** Whether `BEGIN` can wait for the first statement. */
  readonly defersBegin: boolean;
  /** Gives nothing for a text that cannot affect a transaction, and otherwise each statement of it. */
  parse(text: string): Control[] | undefined;
  beginStatements(modes: TransactionModes): string[];
  /** Sends a statement past `sender`, as the methods below do. */
  execute(text: string): Promise<unknown>;
  /** Resolves to `false` if the server rolled back instead. */
  commit(): Promise<boolean>;
  rollback(): Promise<unknown>;
  inTransaction(): Promise<boolean>;
  isolation(): Promise<string>;
  /** Whether the server refused a statement, as against not having been heard from. */
  isRefusal(error: unknown): boolean;
  /** Whether this is a serialization failure or a deadlock. */
  isConflict(error: unknown): boolean;
  close(): void;
}

/** What an SQL factory has as its `dialect`. */
export interface SqlDialect<T extends object = object> {
  /** Called once for each connection. */
  attach(object: T): DriverConnection;
  readonly replication?: Replication<T>;
}
