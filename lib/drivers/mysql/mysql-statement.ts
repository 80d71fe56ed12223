import { AsyncResource } from 'node:async_hooks';
import { EventEmitter } from 'node:events';
import { noop } from '../../core/utils/promises.js';
import { type Control, parseControls } from '../../sql/parse-controls.js';
import { type Done, type Repeatable, Statement } from '../../sql/statement.js';
import {
  callbackOf,
  type Command,
  type CoreConnection,
  isPaused,
  isSkipped,
  setCallback,
} from './core-connection.js';
import { MYSQL_SYNTAX } from './mysql.syntax.js';
import { dropRows, rowStreamOf, watchRowStream } from './row-stream.js';
import type { SessionStatus } from './session-status.js';

/** What a statement needs of its connection. */
export interface MysqlTarget {
  readonly core: CoreConnection;
  readonly status: SessionStatus;
  readonly isPipelined: boolean;
  /** `listener` hears if the connection dies, which mysql2 does not tell a command that has no callback. */
  watchDeath(listener: ((error: unknown) => void) | undefined): void;
  forward(command: Command): void;
}

const RESET: Control[] = [{ kind: 'reset', text: '' }];

/** One of mysql2's commands: a query, either half of an `execute()`, or a reset of the session. */
export class MysqlStatement extends Statement<MysqlTarget> {
  private readonly hasCallback: boolean;
  /** Set while it runs, if its caller listens to its events. */
  private runningOn: CoreConnection | undefined = undefined;
  private wasAborted = false;

  constructor(
    private readonly command: Command,
    isReset = false,
  ) {
    const sql = command.sql ?? command.statement?.query;
    super(sql ?? command.query, isReset ? RESET : parseControls(sql, MYSQL_SYNTAX));
    const onResult = callbackOf(command);
    this.hasCallback = !!onResult;
    // mysql2 calls back in the context of its socket, which knows nothing of the caller's transaction.
    const resource = new AsyncResource('PooledQuery');
    if (onResult) {
      setCallback(command, (...args) => resource.runInAsyncScope(onResult, command, ...args));
      return;
    }
    const emit = command.emit.bind(command);
    command.emit = (event, ...args: unknown[]) => {
      if (event === 'error') args[0] = this.reported(args[0]);
      return resource.runInAsyncScope(emit, command, event, ...args);
    };
    watchRowStream(command);
  }

  override get mayStream(): boolean {
    return !this.hasCallback;
  }

  /** A statement that was prepared earlier has a number, which is another's on another connection. */
  override isForeignTo({ core }: MysqlTarget): boolean {
    return (this.command.statement?._connection ?? core) !== core;
  }

  /** A listener that pauses the connection is a reader too. */
  override get isStream(): boolean {
    return !!rowStreamOf(this.command) || (!!this.runningOn && isPaused(this.runningOn));
  }

  override get repeatable(): Repeatable | undefined {
    const { sql, statement, parameters = [] } = this.command;
    const text = statement?.query ?? sql;
    return text && !isSkipped(this.command) ? { text, values: parameters } : undefined;
  }

  /** In a transaction each waits for the last, since after a deadlock it would be committed alone. */
  override mayOverlap(target: MysqlTarget, inTransaction: boolean): boolean {
    return target.isPipelined && !inTransaction && !this.mayStream;
  }

  write(target: MysqlTarget, done: Done): void {
    const { command } = this;
    const { status } = target;
    const onResult = callbackOf(command);
    let isDone = false;
    const finish = (error?: unknown) => {
      if (isDone) return;
      isDone = true;
      this.runningOn = undefined;
      if (this.mayStream) target.watchDeath(undefined);
      // mysql2 is still busy with the command while it reports on it.
      process.nextTick(() => done(error, status.isKnown ? status.isInTransaction : undefined));
    };
    if (isSkipped(this.command)) return finish();

    if (onResult) {
      setCallback(command, (failure, ...results) => {
        const error = this.reported(failure);
        finish(error);
        onResult(this.explain(error), ...results);
        // The driver's pool releases on this event, which a dead connection never sends.
        if ((error as { fatal?: boolean } | null)?.fatal) command.emit('end');
      });
      if (target.isPipelined) command.once('end', () => isSkipped(this.command) && finish());
    } else {
      command.once(EventEmitter.errorMonitor, finish).once('end', finish);
      this.runningOn = target.core;
      target.watchDeath((error) => (finish(error), this.fail(error)));
    }
    target.forward(command);
  }

  override answer(): void {
    const { command } = this;
    const header = { fieldCount: 0, affectedRows: 0, insertId: 0, info: '', warningStatus: 0 };
    const onResult = callbackOf(command);
    if (onResult) {
      onResult(null, header, undefined);
    } else {
      command.emit('fields', undefined);
      command.emit('result', header);
    }
    command.emit('end');
  }

  refuse(error: unknown): void {
    process.nextTick(() => isSkipped(this.command) || this.fail(error));
  }

  override abort({ core }: MysqlTarget, error: unknown): void {
    const { command } = this;
    this.wasAborted = true;
    rowStreamOf(command)?.on('error', noop);
    for (const listener of command.listeners('error')) listener(error);
    dropRows(command);
    core.resume();
  }

  override stopReading(target: MysqlTarget, error: unknown): boolean {
    if (this.isStream && !this.wasAborted) this.abort(target, error);
    return true;
  }

  private fail(error: unknown): void {
    const { command } = this;
    // Whoever abandoned a stream may not be listening to it.
    rowStreamOf(command)?.on('error', noop);
    const onResult = callbackOf(command);
    if (onResult) onResult(error);
    else if (command.listenerCount('error') > 0) command.emit('error', error);
    command.emit('end');
  }
}
