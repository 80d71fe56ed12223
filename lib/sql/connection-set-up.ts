import { setImmediate } from 'node:timers/promises';
import { DONE } from '../core/utils/promises.js';
import type { Done, Executor, Repeatable, Statement } from './statement.js';

/** What it made may have outlived a partial reset, such as `RESET ALL`. */
const CREATES_ONE_THING = /^\s*(?:create|prepare)\b[^;]*(?:;\s*)?$/i;

interface Target extends Executor {
  divertTo(sink: ConnectionSetUp): void;
  send(statement: Statement, done: Done): void;
  isRefusal(error: unknown): boolean;
}

/**
 * The statements that connect hooks have sent on one connection. After a reset these are sent again.
 * The hooks themselves are not called again, since they also count connections and add listeners.
 */
export class ConnectionSetUp {
  private readonly statements: Repeatable[] = [];
  private isRecording = false;
  private lastSent: Promise<void> = DONE;

  constructor(private readonly connection: Target) {}

  get isEmpty(): boolean {
    return this.statements.length === 0;
  }

  get isOver(): boolean {
    return !this.isRecording;
  }

  /** Calls `hooks`, and waits for what it returns and for its statements. Gives nothing if it had none. */
  record(hooks: () => Promise<unknown> | undefined): Promise<unknown> | undefined {
    const before = this.lastSent;
    this.isRecording = true;
    this.connection.divertTo(this);
    const pending = hooks();
    if (pending || this.lastSent !== before) return this.finish(pending);
    this.isRecording = false;
    return undefined;
  }

  submit(statement: Statement): void {
    this.lastSent = this.lastSent.then(() => this.send(statement));
  }

  endLease(): void {
    this.isRecording = false;
  }

  /** Call it between leases, after a reset. */
  async repeat(): Promise<void> {
    const { connection } = this;
    for (const { text, values } of this.statements) {
      const cause = await new Promise((resolve) => connection.execute(text, values, resolve));
      if (!cause || (connection.isRefusal(cause) && CREATES_ONE_THING.test(text))) continue;
      throw new Error("A connect hook's statement failed when it was sent again after a reset.", {
        cause,
      });
    }
  }

  private send(statement: Statement): Promise<void> {
    return new Promise((resolve) => {
      this.connection.send(statement, (error) => {
        const { repeatable } = statement;
        if (!error && repeatable) this.statements.push(repeatable);
        resolve();
      });
    });
  }

  /** A listener returns nothing to wait for, and may send each statement when the last is answered. */
  private async finish(pending: Promise<unknown> | undefined): Promise<void> {
    await pending;
    for (let awaited; awaited !== this.lastSent; await setImmediate())
      await (awaited = this.lastSent);
    this.isRecording = false;
  }
}
