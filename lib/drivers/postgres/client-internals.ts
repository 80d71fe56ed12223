import { EventEmitter } from 'node:events';
import { Stream, type Duplex, type Readable } from 'node:stream';
import type { Client, ClientConfig, Connection, CustomTypesConfig } from 'pg';

/** A query, a cursor or a COPY stream. */
interface Submitted {
  name?: string;
  text?: string;
  values?: unknown[];
  /** Set while the statement cache would recover from an error. */
  plan?: unknown;
}

/** The fields of pg's client that this folder relies on and its types leave out. */
interface ClientInternals {
  /** False from sending a statement until the server is ready again. A death leaves it as it was. */
  readyForQuery: boolean;
  _ending: boolean;
  processID: number;
  secretKey: number;
  /** Has what `setTypeParser()` was given. */
  _types?: { getOverrides(format: string): Partial<Record<number, unknown>> };
  /** What pg made of its settings, the URL, the environment and its defaults. */
  connectionParameters: ClientConfig;
  connection: Connection & {
    parsedStatements: Record<string, string>;
    connect(...address: unknown[]): void;
    startup(): void;
    cancel(processID: number, secretKey: number): void;
  };
  // pg 8.17 renamed these two, and warns of a read by the old name.
  _activeQuery?: Submitted | null;
  activeQuery?: Submitted | null;
  _queryQueue?: Submitted[];
  queryQueue?: Submitted[];
}

export function internals(client: Client): ClientInternals {
  return client as unknown as ClientInternals;
}

/** The statement that the server is answering. */
export function activeQuery(client: Client): Submitted | undefined {
  const fields = internals(client);
  return (fields._queryQueue ? fields._activeQuery : fields.activeQuery) ?? undefined;
}

/** Has pg submit a query that has just failed once more, ahead of any that wait. */
export function sendNext(client: Client, query: Submitted): void {
  const fields = internals(client);
  (fields._queryQueue ?? fields.queryQueue)!.unshift(query);
}

export function isEnding(client: Client): boolean {
  return internals(client)._ending;
}

/** Makes pg prepare its named statements again, after the server has dropped them. */
export function forgetPreparedStatements(client: Client): void {
  internals(client).connection.parsedStatements = {};
}

/** pg's own reading of these settings. */
export function parametersOf(client: Client): ClientConfig {
  const { connectionParameters } = internals(client);
  return { ...connectionParameters, password: connectionParameters.password };
}

/**
 * Call this just before pg fails its queries for a broken connection. Replies that were still on
 * their way would reach a query that is gone, and older pg and pg-copy-streams then throw from the
 * socket's listeners, which ends the process.
 */
export function stopReading(client: Client, cause: Error): void {
  const fields = internals(client);
  const { connection } = fields;
  // A cursor's close() waits, with once(), for a reply that can no longer come.
  const closing = connection.rawListeners('readyForQuery').filter((raw) => 'listener' in raw);
  for (const name of connection.eventNames()) {
    if (name !== 'error' && name !== 'end') connection.removeAllListeners(name);
  }
  for (const listener of closing) setImmediate(() => Reflect.apply(listener, connection, []));
  connection.on('newListener', (name) => {
    if (name === 'readyForQuery') setImmediate(() => connection.emit(name, { status: 'E' }));
  });
  // A cursor answers an error with a Sync, which would commit what it has written.
  connection.sync = () => {};
  // COPY reads and writes the socket itself.
  connection.stream.removeAllListeners('readable').removeAllListeners('drain').resume();

  for (const query of [activeQuery(client), ...(fields._queryQueue ?? fields.queryQueue ?? [])]) {
    // Whoever abandoned a stream may not be listening to it.
    if (query instanceof EventEmitter) query.on('error', () => {});
    const isCopy = typeof query?.text === 'string' && query instanceof Stream;
    if (isCopy) (query as Stream as Readable).destroy(cause);
  }
}

/** pg's protocol layer. Every statement passes through it, cursors and streams included. */
export interface Wire extends EventEmitter {
  stream: Duplex;
  parsedStatements: Record<string, string | undefined>;
  query(text: string): void;
  parse(message: { text: string; name?: string }): void;
  bind(message: { statement?: string; values?: unknown[] }): void;
  execute(message: object): void;
}

export function wireOf(client: Client): Wire {
  return client.connection as unknown as Wire;
}

/**
 * Calls `listener` before each statement is written. `isSimple` marks the simple protocol, whose
 * text may hold several statements, and which the listener may replace by returning another.
 */
export function beforeStatement(
  wire: Wire,
  listener: (text: string, isSimple: boolean) => string | void,
): void {
  const query = wire.query.bind(wire);
  const parse = wire.parse.bind(wire);
  const bind = wire.bind.bind(wire);

  wire.query = (text) => query(listener(text, true) ?? text);
  wire.parse = (message) => {
    listener(message.text ?? '', false);
    parse(message);
  };
  wire.bind = (message) => {
    // A named statement is parsed only the first time.
    const text = message?.statement && wire.parsedStatements[message.statement];
    if (text) listener(text, false);
    bind(message);
  };
}

/** The part of `pg.Query` that a client calls. */
declare class Query {
  constructor(config: unknown, values: unknown, callback: unknown);
  text: string;
  requiresPreparation(): boolean;
  submit(wire: Wire): Error | null;
  handleCommandComplete(message: unknown, wire: Wire): void;
  handleError(error: { position?: string }, wire: Wire): void;
}

/**
 * Sends `BEGIN` and a statement as one unit: in one text, or with no Sync between them. So if the
 * `BEGIN` fails, the server skips the statement, which could otherwise be committed on its own.
 */
function withBegin(Base: typeof Query) {
  return class extends Base {
    begin = '';
    hasBegun = false;

    override submit(wire: Wire): Error | null {
      if (!this.requiresPreparation()) {
        wire.query(`${this.begin};${this.text}`);
        return null;
      }
      wire.stream.cork?.();
      try {
        wire.parse({ text: this.begin });
        wire.bind({});
        wire.execute({});
        return super.submit(wire);
      } finally {
        wire.stream.uncork?.();
      }
    }

    override handleCommandComplete(message: unknown, wire: Wire): void {
      if (this.hasBegun) super.handleCommandComplete(message, wire);
      this.hasBegun = true;
    }

    override handleError(error: { position?: string }, wire: Wire): void {
      if (error.position && !this.requiresPreparation())
        error.position = String(Number(error.position) - this.begin.length - 1);
      super.handleError(error, wire);
    }
  };
}

const classes = new WeakMap<typeof Query, ReturnType<typeof withBegin>>();

export function queryWithBegin(
  client: Client,
  begin: string,
  ...args: ConstructorParameters<typeof Query>
): object {
  const Base = (client.constructor as unknown as { Query: typeof Query }).Query;
  if (!classes.has(Base)) classes.set(Base, withBegin(Base));
  const query = new (classes.get(Base)!)(...args);
  query.begin = begin;
  return query;
}

/** As when a client is made with `types`, what its `setTypeParser()` was given comes first. */
export function withOverrides(types: CustomTypesConfig, client: () => Client): CustomTypesConfig {
  const getTypeParser = (oid: number, format: 'text' | 'binary' = 'text'): unknown =>
    internals(client())._types?.getOverrides(format)[oid] ?? types.getTypeParser(oid, format);
  return { getTypeParser } as CustomTypesConfig;
}

/** Whether a tracer has wrapped `query()`, and marked it as OpenTelemetry's instrumentations do. */
export function isInstrumented(client: Client): boolean {
  return '__wrapped' in (Object.getPrototypeOf(client) as { query: object }).query;
}

/** Gives a cursor or a query stream the type parsers to use, unless it has its own. */
export function setDefaultTypes(stream: object, types: CustomTypesConfig): void {
  type Reader = { _result?: { _types?: unknown } };
  const { _result: result } = (stream as { cursor?: Reader }).cursor ?? (stream as Reader);
  if (result) result._types ??= types;
}
