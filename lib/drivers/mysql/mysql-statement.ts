import { AsyncResource } from 'node:async_hooks';
import { EventEmitter } from 'node:events';
import { noop } from '../../core/utils/promises.js';
import type { Done, DriverConnection, Statement } from '../../sql/driver-connection.js';
import { callbackOf, type Command, isSkipped, setCallback } from './core-connection.js';

export interface MysqlConnection extends DriverConnection {
  readonly isPipelined: boolean;
  /** Hears if the connection dies, which mysql2 does not tell a command that has no callback. */
  onDeath: ((error: unknown) => void) | undefined;
  forward(command: Command): void;
  resume(): void;
}

/** Statements that can end a transaction without saying so. */
const OPAQUE = /^\s*(?:call|execute|set|create|alter|drop|rename|truncate|lock|\/\*)/i;

export class MysqlStatement implements Statement {
  readonly text: string | undefined;
  readonly mayStream: boolean;
  readonly carriesBegin = false;
  /** The row stream that its caller has asked for. */
  private rows: EventEmitter | undefined = undefined;

  constructor(private readonly command: Command) {
    const { stream } = command;
    const onResult = callbackOf(command);
    this.text = command.sql;
    this.mayStream = !onResult;
    // mysql2 calls back in the context of its socket, which knows nothing of the caller's transaction.
    const context = new AsyncResource('PooledQuery');
    if (onResult) {
      setCallback(command, (...args) => context.runInAsyncScope(onResult, command, ...args));
      return;
    }
    const emit = command.emit.bind(command);
    command.emit = (...args) => context.runInAsyncScope(emit, command, ...args);
    command.stream &&= (options) => (this.rows = stream!.call(command, options));
  }

  get isStream(): boolean {
    return this.rows !== undefined;
  }

  /** In a transaction each waits for the last, since after a deadlock it would be committed alone. */
  mayOverlap(driver: MysqlConnection, inTransaction: boolean): boolean {
    return driver.isPipelined && !inTransaction && !this.mayStream;
  }

  send(driver: MysqlConnection, done: Done): void {
    const { command } = this;
    const onResult = callbackOf(command);
    let isDone = false;
    const finish = (error?: unknown) => {
      if (isDone) return;
      isDone = true;
      if (this.mayStream) driver.onDeath = undefined;
      // mysql2 is still busy with the command while it reports on it.
      process.nextTick(done, error, !!error || OPAQUE.test(this.text ?? ''));
    };
    if (isSkipped(this.command)) return finish();

    if (onResult) {
      setCallback(command, (error, ...results) => {
        finish(error);
        onResult(error, ...results);
        // The driver's pool releases on this event, which a dead connection never sends.
        if ((error as { fatal?: boolean } | null)?.fatal) command.emit('end');
      });
      if (driver.isPipelined) command.once('end', () => isSkipped(this.command) && finish());
    } else {
      command.once(EventEmitter.errorMonitor, finish).once('end', finish);
      driver.onDeath = (error) => (finish(error), this.fail(error));
    }
    driver.forward(command);
  }

  answer(): void {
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

  /** The rest of its rows are read and dropped. */
  abort(driver: MysqlConnection, error: unknown): void {
    this.rows?.on('error', noop);
    const listeners = this.command.listeners('error');
    for (const listener of listeners) listener(error);
    this.command.on('error', noop);
    driver.resume();
  }

  /** Unless `multipleStatements` is on, the server refuses such a text, which stops injections. */
  split(): boolean {
    return false;
  }

  private fail(error: unknown): void {
    const { command } = this;
    // Whoever abandoned a stream may not be listening to it.
    this.rows?.on('error', noop);
    const onResult = callbackOf(command);
    if (onResult) onResult(error);
    else if (command.listenerCount('error') > 0) command.emit('error', error);
    command.emit('end');
  }
}
