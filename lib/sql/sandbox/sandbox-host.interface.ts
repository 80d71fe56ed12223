import type { Syntax } from '../scanner.js';
import type { SessionState, SqlConnection } from '../sql-connection.js';
import type { Done, Statement } from '../statement.js';

/** Server settings, by name, in the order in which they are made. */
export type Settings = readonly (readonly [name: string, value: string | null])[];

/** What a statement runs under, as it would on a connection of its own. */
export interface Terms {
  readonly isReadOnly: boolean;
  readonly settings: Settings;
}

/** The settings that a statement has made: for its transaction, and for its session. */
export interface SettingChanges {
  readonly local: Settings;
  readonly session: Settings;
}

/** What a virtual connection hands its work to. */
export interface Session {
  readonly status: 'idle' | 'open' | 'failed';
  /** A statement that waits for its turn counts as running. */
  readonly activity: SessionState['state'];
  submit(statement: Statement, done: Done): void;
  /** Stops the statement that has been cancelled, whether it runs or waits for its turn. */
  stop(needsServer: () => boolean): void;
  /** Resolves once what has been submitted has run. */
  idle(): Promise<void>;
  setSettings(settings: Settings): void;
  /** As closing a socket would, this rolls back and refuses what follows. Never rejects. */
  close(): Promise<void>;
}

/** What the server would have said of a statement that the sandbox answers in its place. */
export type Objection = 'interrupted' | 'transactionFailed' | 'noTransaction' | 'noSavepoint';

/** One driver's part in one sandbox: the real connection, and the SQL that its server needs. */
export interface SandboxHost {
  readonly connection: SqlConnection;
  readonly syntax: Syntax;
  /** Whether a failed statement fails its transaction, and a second `BEGIN` is ignored. */
  readonly isStrict: boolean;
  /** Puts off the constraints that a transaction checks at its commit. */
  readonly deferConstraints?: string;
  readonly checkConstraints?: string;
  /** Matches the head of a statement that could end the real transaction, beside the usual ones. */
  readonly forbidden?: RegExp;
  /** Matches a text that leaves something in its session which a rollback does not remove. */
  readonly leavesTraces: RegExp;

  /** Begins the real transaction, in such a way that the server refuses to commit it. */
  begin(): Promise<void>;
  rollback(): Promise<void>;
  run(text: string): Promise<unknown>;
  /** Makes what the pool lends in place of a connection. */
  createVirtual(session: Session): SqlConnection;
  /** Readies the connection for a statement, or rejects with its error. `after()` always follows. */
  before(statement: Statement, terms: Terms, sender: object): Promise<void>;
  /** Undoes a statement that failed. It rejects only if the real transaction is lost. */
  after(error: unknown): Promise<SettingChanges | undefined>;
  /** Gives nothing if this server would not object. */
  errorFor(objection: Objection, savepoint?: string): Error | undefined;
}

/** What an SQL factory has as its `sandbox`. */
export type SandboxHostClass = new (object: object) => SandboxHost;
