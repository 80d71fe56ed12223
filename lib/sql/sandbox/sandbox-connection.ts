import type { PoolKey } from '../../context/caller.js';
import { noop } from '../../core/utils/promises.js';
import type { Statement } from '../statement.js';
import { endedError, WAS_CLOSED, WAS_LOST } from './sandbox-errors.js';
import type { SandboxHost, SettingChanges, Terms } from './sandbox-host.interface.js';
import { SavepointStack } from './savepoint-stack.js';
import { Turns } from './turns.js';

/** The real connection of one sandbox, as its virtual ones share it. */
export class SandboxConnection {
  readonly savepoints: SavepointStack;
  readonly turns: Turns;
  private makeRefusal: (() => Error) | undefined = undefined;
  private loss: Error | undefined = undefined;
  private hasTraces = false;
  /** The app's statement that the server has not answered yet. */
  private running:
    { sender: object; statement: Statement; answered: Promise<unknown> } | undefined = undefined;
  private stopping: Promise<void> | undefined = undefined;

  constructor(
    readonly poolKey: PoolKey,
    readonly host: SandboxHost,
    /** Closes the real connection, which ends a statement that is running on it. */
    private readonly onLost: () => void,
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
    return !this.loss && !this.hasTraces && !this.running && !this.stopping;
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
    sender: object,
    statement: Statement,
    terms: Terms,
    onReply: (error: unknown) => void,
  ): Promise<SettingChanges | undefined> {
    const { host } = this;
    this.assertOpen();
    this.hasTraces ||= host.leavesTraces.test(statement.text ?? '');
    let error: unknown;
    try {
      await host.before(statement, terms, sender);
      this.assertOpen();
      if (statement.isCancelled) throw this.interruptionOf(statement);
      error = await this.write(sender, statement, onReply);
    } catch (refusal) {
      onReply((error = refusal));
      statement.refuse(refusal);
    }
    // A cancel that is still on its way would hit the next statement, which may be anyone's.
    await this.stopping;
    // Its caller has been answered. Whoever comes next hears of a loss.
    return this.orLose(() => host.after(error)).catch(() => undefined);
  }

  /** The statement of `sender` that the server is running, if any. */
  runningFor(sender: object): Statement | undefined {
    return this.running?.sender === sender && !this.makeRefusal
      ? this.running.statement
      : undefined;
  }

  /** Has the server stop the statement that it is running. */
  interrupt(needsServer: () => boolean): void {
    this.stopping ??= this.host.connection
      .stop(this.running!.answered.then(noop), needsServer)
      .catch((error: unknown) => this.lose(error))
      .finally(() => (this.stopping = undefined));
  }

  /** What a cancelled statement that was never sent fails with. */
  interruptionOf(statement: Statement): unknown {
    return statement.reported(this.host.errorFor('interrupted'));
  }

  lose(cause: unknown): void {
    if (this.makeRefusal) return;
    this.loss = endedError(this.poolKey, WAS_LOST, cause);
    this.stop(() => endedError(this.poolKey, WAS_LOST, cause));
    this.onLost();
  }

  /** From now on nothing more is sent. */
  stop(makeError = (): Error => endedError(this.poolKey, WAS_CLOSED)): void {
    this.turns.refuse((this.makeRefusal ??= makeError));
    this.running?.statement.replaceErrors(this.makeRefusal);
  }

  /** Call it after `stop()`. */
  async rollBack(): Promise<void> {
    await this.turns.finished;
    await this.host.rollback();
  }

  private write(sender: object, statement: Statement, onReply: (error: unknown) => void) {
    let settle!: (error: unknown) => void;
    const answered = new Promise((resolve) => (settle = resolve));
    this.running = { sender, statement, answered };
    this.host.connection.send(statement, (error) => {
      this.running = undefined;
      onReply(error);
      settle(error);
    });
    return answered;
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
