import { type AsyncContext, currentContext } from '../context/async-context.js';
import type { Control } from './parse-controls.js';

/** Hears how a statement ended, and whether the server is in a transaction, if its reply says. */
export type Done = (error: unknown, inTransaction?: boolean) => void;

export interface ErrorExplainer {
  explain(error: unknown): unknown;
}

/** What it takes to send a statement again, with `Executor.execute()`. */
export interface Repeatable {
  readonly text: string;
  readonly values: unknown[] | undefined;
}

/** One call of a driver's `query()`, which can be sent later, or answered without being sent. */
export abstract class Statement<Connection = unknown> {
  /** Where it was asked for. */
  readonly context: AsyncContext = currentContext();
  private explainer: ErrorExplainer | undefined = undefined;
  private replaceError: ((error: unknown) => unknown) | undefined = undefined;

  constructor(
    readonly text: string | undefined,
    /** Each statement of the text, unless none of them affects a transaction. */
    readonly controls?: readonly Control[],
  ) {}

  /** Its parameters, if the driver sends them apart from the text. */
  get values(): readonly unknown[] | undefined {
    return undefined;
  }

  /** Whether it can stay open until a reader has finished with it, as a cursor does. */
  get mayStream(): boolean {
    return false;
  }

  /** Whether it has such a reader. */
  get isStream(): boolean {
    return false;
  }

  /** Whether `write()` can put a `BEGIN` in the same round trip. */
  get carriesBegin(): boolean {
    return false;
  }

  /** Whether it refers to something that another connection has prepared. */
  isForeignTo(_connection: Connection): boolean {
    return false;
  }

  /** Has its caller get what `explainer` makes of the server's error. */
  explainErrors(explainer: ErrorExplainer): void {
    this.explainer = explainer;
  }

  protected explain(error: unknown): unknown {
    return error && this.explainer ? this.explainer.explain(error) : error;
  }

  get repeatable(): Repeatable | undefined {
    return undefined;
  }

  /** Whether the driver may send it before earlier ones have been answered. */
  mayOverlap(_connection: Connection, _inTransaction: boolean): boolean {
    return false;
  }

  /** Hands it to the driver. Never throws. */
  abstract write(connection: Connection, done: Done, begin?: string): void;

  /** Tells its caller that it was not sent. */
  abstract refuse(error: unknown): void;

  /** Succeeds in the server's place. */
  answer(_command: string): void {}

  /** It has to wait. `withdraw` refuses it, unless it has been sent by then. */
  onQueued(_connection: Connection, _withdraw: (error: unknown) => void): void {}

  /** Stops a stream. */
  abort(_connection: Connection, _error: unknown): void {}

  /** Has a stream's reader fail with `error`. Returns whether the server may still be working on it. */
  stopReading(_connection: Connection, _error: unknown): boolean {
    return true;
  }

  /** Whether it is being stopped on the server, and so must not be sent again. */
  get isCancelled(): boolean {
    return this.replaceError !== undefined;
  }

  replaceErrors(replace: (error: unknown) => unknown): void {
    this.replaceError = replace;
  }

  /** What its caller is told of an error from the driver. */
  reported(error: unknown): unknown {
    return error && this.replaceError ? this.replaceError(error) : error;
  }

  /**
   * Runs its text piece by piece, for as long as `nextText` gives one. Returns `false` if the
   * driver would not run a text of several statements.
   */
  split(_nextText: () => string | undefined, _submit: (part: Statement) => void): boolean {
    return false;
  }
}

/** What the server answered to one of the pool's own statements. */
export interface Reply {
  /** PostgreSQL's tag, such as `ROLLBACK` for a `COMMIT` that was one. */
  readonly command?: string;
  /** The first row of a statement that was given `values`, even none. */
  readonly row?: readonly unknown[] | undefined;
}

export interface Executor {
  /** Hands one of the pool's own statements to the driver. Never throws. */
  execute(text: string, values: unknown[] | undefined, callback: ReplyCallback): void;
}

export type ReplyCallback = (error: unknown, reply?: Reply) => void;

/** A statement that the pool sends for itself, such as `BEGIN` or `COMMIT`. */
export class OwnStatement extends Statement<Executor> {
  constructor(
    override readonly text: string,
    private readonly parameters: unknown[] | undefined,
    private readonly callback: ReplyCallback,
  ) {
    super(text);
  }

  override get values(): unknown[] | undefined {
    return this.parameters;
  }

  write(connection: Executor, done: Done): void {
    connection.execute(this.text, this.parameters, (error, reply) => {
      done(error);
      this.callback(error, reply);
    });
  }

  override answer(command: string): void {
    this.callback(undefined, { command });
  }

  refuse(error: unknown): void {
    this.callback(error);
  }
}
