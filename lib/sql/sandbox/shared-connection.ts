import type { PoolKey } from '../../context/caller.js';
import type { Statement } from '../statement.js';
import { endedError, WAS_CLOSED, WAS_LOST } from './sandbox-errors.js';
import type { SandboxHost, SettingChanges, Terms } from './sandbox-host.interface.js';
import { SavepointStack } from './savepoint-stack.js';
import { Turns } from './turns.js';

/** The real connection of one sandbox, as its virtual ones share it. */
export class SharedConnection {
  readonly savepoints: SavepointStack;
  readonly turns: Turns;
  private makeRefusal: (() => Error) | undefined = undefined;
  private loss: Error | undefined = undefined;
  private hasTraces = false;
  /** The app's statement that the server has not answered yet. */
  private running: Statement | undefined = undefined;

  constructor(
    readonly poolKey: PoolKey,
    readonly host: SandboxHost,
  ) {
    this.savepoints = new SavepointStack(poolKey, (text) => this.run(text));
    this.turns = new Turns(poolKey, () => this.savepoints.innermost);
  }

  /** Set if the real transaction ended before the sandbox did. */
  get failure(): Error | undefined {
    return this.loss;
  }

  /** Whether a rollback is all that it needs to serve another test. */
  get isReusable(): boolean {
    return !this.loss && !this.hasTraces && !this.running;
  }

  assertOpen(): void {
    if (this.makeRefusal) throw this.makeRefusal();
  }

  /** Sends one of the sandbox's own statements. None may fail. */
  run(text: string): Promise<unknown> {
    return this.orLose(() => this.host.run(text));
  }

  /** Runs a statement in its turn, so that it spoils nothing. `onReply` is called once, with its error. */
  async send(
    statement: Statement,
    terms: Terms,
    onReply: (error: unknown) => void,
  ): Promise<SettingChanges | undefined> {
    const { host } = this;
    this.assertOpen();
    this.hasTraces ||= host.leavesTraces.test(statement.text ?? '');
    let error: unknown;
    try {
      await host.before(statement, terms);
      this.assertOpen();
      error = await this.write(statement, onReply);
    } catch (refusal) {
      onReply((error = refusal));
      statement.refuse(refusal);
    }
    // Its caller has been answered. Whoever comes next hears of a loss.
    return this.orLose(() => host.after(error)).catch(() => undefined);
  }

  lose(cause: unknown): void {
    if (this.makeRefusal) return;
    this.loss = endedError(this.poolKey, WAS_LOST, cause);
    this.stop(() => endedError(this.poolKey, WAS_LOST, cause));
  }

  /** From now on nothing more is sent. */
  stop(makeError = (): Error => endedError(this.poolKey, WAS_CLOSED)): void {
    this.turns.refuse((this.makeRefusal ??= makeError));
  }

  /** Call it after `stop()`. */
  async rollBack(): Promise<void> {
    await this.turns.finished;
    await this.host.rollback();
  }

  private write(statement: Statement, onReply: (error: unknown) => void): Promise<unknown> {
    this.running = statement;
    return new Promise((resolve) => {
      this.host.connection.send(statement, (error) => {
        this.running = undefined;
        onReply(error);
        resolve(error);
      });
    });
  }

  private async orLose<Result>(work: () => Promise<Result>): Promise<Result> {
    this.assertOpen();
    try {
      return await work();
    } catch (error) {
      this.lose(error);
      throw this.makeRefusal!();
    }
  }
}
