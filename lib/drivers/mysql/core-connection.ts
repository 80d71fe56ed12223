import type { EventEmitter } from 'node:events';
import type { Duplex, Readable } from 'node:stream';
import type { Connection as CallbackConnection } from 'mysql2';
import type { Connection } from 'mysql2/promise';
import { mysqlDriver } from './mysql-driver.js';
import { rowStreamOf, watchRowStream } from './row-stream.js';

const OK = 0x00;
const EOF = 0xfe;
const ERROR = 0xff;
const RESET_CONNECTION = 0x1f;
/** How many bytes a length-encoded number takes, by its first. */
const NUMBER_SIZES: Record<number, number> = { 0xfc: 3, 0xfd: 4, 0xfe: 9 };

interface Packet {
  buffer: Buffer;
  offset: number;
  end: number;
}

type Callback = (error: unknown, ...results: unknown[]) => void;

/** One of mysql2's `Query`, `Prepare` and `Execute` commands. */
export interface Command extends EventEmitter {
  sql?: string;
  /** The text of a statement being prepared. */
  query?: string;
  /** The prepared statement being executed. */
  statement?: { _connection?: CoreConnection; query?: string };
  /** The values that it is executed with. A query has its own in `sql`. */
  parameters?: unknown[];
  /** Absent from a command whose caller listens to its events, or reads its stream. */
  onResult?: Callback;
  _queryOptions?: Record<string, unknown>;
  namedPlaceholders?: unknown;
  stream?: (options?: object) => Readable;
}

/** The connection inside mysql2's promise wrapper. */
export interface CoreConnection extends CallbackConnection {
  stream: Duplex;
}

/** The fields that mysql2's types leave out. Each is there from 3.9 on. */
interface Internals extends EventEmitter {
  stream: Duplex;
  _command?: Command | null;
  _commands: { toArray(): Command[] };
  _statements: { clear(): void };
  _closing?: boolean;
  _paused: boolean;
  _fatalError?: Error | null;
  _protocolError?: Error | null;
  _resetSequenceId(): void;
  _bumpSequenceId(packets: number): void;
  addCommand(command: object): unknown;
  handlePacket(packet?: Packet): void;
  write(bytes: Buffer): void;
}

export interface ReplyListener {
  /** A command has ended well. `flags` is the server's status, if the reply carries it. */
  onDone(sql: string | undefined, flags: number | undefined): void;
  /** Called before the command's own caller hears of it. */
  onError(errno: number, message: string, isPrepared: boolean, sql: string | undefined): void;
  /** The socket has died, perhaps during a command that the server may still be running. */
  onDeath(cause: Error, wasBusy: boolean): void;
}

const internals = (core: CoreConnection) => core as unknown as Internals;

export function coreOf(connection: Connection): CoreConnection {
  return (connection as unknown as { connection: CoreConnection }).connection;
}

export function isBusy(core: CoreConnection): boolean {
  return Boolean(internals(core)._command);
}

export function isPaused(core: CoreConnection): boolean {
  return internals(core)._paused;
}

export function isOpen(core: CoreConnection): boolean {
  const { _closing, _fatalError, _protocolError, stream } = internals(core);
  return !_closing && !_fatalError && !_protocolError && !stream.destroyed;
}

/** Reads replies off the wire: mysql2 keeps the status only since 3.25, and announces no error. */
export function watchReplies(core: CoreConnection, listener: ReplyListener): void {
  const fields = internals(core);
  const handlePacket = fields.handlePacket.bind(fields);
  // mysql2 forgets its command as it hears of a death, which with TLS may be before we do.
  let wasBusy = isBusy(core);

  fields.handlePacket = (packet) => {
    const command = fields._command;
    if (!packet || !command) {
      if (command && !command.onResult) watchRowStream(command);
      handlePacket(packet);
    } else {
      const { buffer, offset, end } = packet;
      const isError = buffer[offset] === ERROR;
      if (isError) {
        const message = buffer.toString('latin1', offset + 3, end);
        const errno = buffer.readUInt16LE(offset + 1);
        listener.onError(errno, message, Boolean(command.statement), command.sql);
      }
      handlePacket(packet);
      if (!isError && fields._command !== command) {
        // The reply to a PREPARE starts like an OK, but has another layout.
        listener.onDone(command.sql, command.query ? undefined : flagsOf(buffer, offset, end));
      }
    }
    wasBusy = isBusy(core);
  };

  const onDeath = (cause = new Error('The connection to MySQL was closed.')) => {
    failStreams(fields, cause);
    listener.onDeath(cause, wasBusy);
  };
  // mysql2 tells only the running command of a death, so the socket itself is watched.
  core.stream.prependListener('error', onDeath).prependListener('end', onDeath);
  core.stream.prependListener('close', () => onDeath());
}

function flagsOf(buffer: Buffer, offset: number, end: number): number | undefined {
  let at = offset + 3;
  if (buffer[offset] === OK) {
    // Past the count of affected rows and the last inserted id.
    at = offset + 1;
    at += NUMBER_SIZES[buffer[at]!] ?? 1;
    at += NUMBER_SIZES[buffer[at]!] ?? 1;
  } else if (buffer[offset] !== EOF) {
    return undefined;
  }
  return at + 2 <= end ? buffer.readUInt16LE(at) : undefined;
}

const failed = new WeakSet<Command>();

/** mysql2 tells a command of a death only through its callback, so a stream would wait for ever. */
function failStreams({ _command, _commands }: Internals, cause: Error): void {
  for (const command of [_command, ..._commands.toArray()]) {
    if (!command || command.onResult || failed.has(command)) continue;
    failed.add(command);
    // Whoever abandoned a stream may not be listening to it.
    rowStreamOf(command)?.on('error', () => {});
    process.nextTick(() => command.on('error', () => {}).emit('error', cause));
  }
}

/** Cuts the socket and rejects the commands, which the driver's `destroy()` leaves pending. */
export function failCommands({ stream }: CoreConnection, cause: unknown): void {
  stream.emit('error', cause);
  stream.destroy();
}

/** Sends COM_RESET_CONNECTION, for which older releases of mysql2 have no method. */
export function resetOnServer(connection: Connection): Promise<void> {
  if (typeof connection.reset === 'function') return connection.reset();

  const fields = internals(coreOf(connection));
  return new Promise((resolve, reject) => {
    fields.addCommand({
      onResult: reject,
      execute(packet?: Packet & { asError(): Error }) {
        if (!packet) {
          fields._resetSequenceId();
          fields.write(Buffer.from([1, 0, 0, 0, RESET_CONNECTION]));
          fields._bumpSequenceId(1);
          return false;
        }
        if (packet.buffer[packet.offset] === ERROR) reject(packet.asError());
        fields._statements.clear();
        resolve();
        return true;
      },
    });
  });
}

export function callbackOf(command: Command): Callback | undefined {
  return command.onResult;
}

export function setCallback(command: Command, callback: Callback): void {
  command.onResult = callback;
}

/** mysql2 marks an `Execute` so once its `Prepare` has failed and told the caller. */
export function isSkipped(command: Command): boolean {
  return Object.hasOwn(command, 'start');
}

export function queueCommand(core: CoreConnection, command: Command): void {
  internals(core).addCommand(command);
}

/** A `reset` starts the session afresh, and so ends its transaction. */
type CommandKind = 'statement' | 'reset' | undefined;

export function kindOf(command: Command): CommandKind {
  if ('sql' in command || 'query' in command) return 'statement';
  return 'currentConfig' in command || 'resetConnectionResponse' in command ? 'reset' : undefined;
}

/** Asks `divert` about each command on its way to the queue. On `true`, the command goes no further. */
export function divertCommands(
  core: CoreConnection,
  divert: (command: Command, kind: CommandKind) => boolean,
): void {
  const fields = internals(core);
  const addCommand = fields.addCommand.bind(fields);
  fields.addCommand = (command: Command) =>
    divert(command, kindOf(command)) ? command : addCommand(command);
}

/**
 * A pool's `query()` makes its command before it has a connection, and so without its settings. This
 * gives it those, and returns `false` for a statement that is not a command yet.
 */
export function completeCommand(
  statement: unknown,
  settings: Record<string, unknown> | undefined,
  config: Record<string, unknown>,
): boolean {
  const command = statement as Command;
  const options = command._queryOptions;
  if (!options) return false;
  for (const name in settings) options[name] ??= settings[name];
  options.rowsAsArray ||= config.rowsAsArray;
  options.infileStreamFactory ??= config.infileStreamFactory;
  command.namedPlaceholders = options.namedPlaceholders ?? config.namedPlaceholders;
  return true;
}

type Method = (...args: unknown[]) => unknown;
const untypedExports = () =>
  mysqlDriver.load() as unknown as {
    createQuery: Method;
    PoolConnection: { prototype: { promise: Method } };
  };

/** Makes a command without a connection. */
export function createQuery(...args: unknown[]): Command {
  return untypedExports().createQuery(...args) as Command;
}

/** Wraps what stands in for a pool connection, as mysql2's own `promise()` would. */
export function promiseWrapperOf(connection: object, args: unknown[]): unknown {
  return untypedExports().PoolConnection.prototype.promise.apply(connection, args);
}
