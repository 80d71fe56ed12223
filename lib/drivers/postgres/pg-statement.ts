import { AsyncResource } from 'node:async_hooks';
import type { Client, CustomTypesConfig } from 'pg';
import { DONE, noop } from '../../core/utils/promises.js';
import type { Done, DriverConnection, Sender, Statement } from '../../sql/driver-connection.js';
import { queryWithBegin, setDefaultTypes, transactionStatus } from './client-internals.js';
import { statementCacheOf } from './statement-cache/statement-caches.js';

export type Callback = (error: unknown, result?: unknown) => void;

/** A connection, with the `query()` that it had before its statements were diverted. */
export interface PgConnection extends DriverConnection {
  readonly object: Client;
  forward(config: unknown, values?: unknown, callback?: unknown): unknown;
}

interface Config {
  text?: unknown;
  name?: unknown;
  values?: unknown;
  rows?: unknown;
  types?: unknown;
  query_timeout?: unknown;
  callback?: unknown;
}

/** A cursor, a stream or a `pg.Query`. */
interface Submittable {
  submit: unknown;
  callback?: unknown;
  handleError(error: unknown, connection?: unknown): void;
  handleReadyForQuery(connection: unknown): void;
  requiresPreparation?: unknown;
  destroy?(error: unknown): void;
  close?(callback: () => void): void;
  on?(event: string, listener: () => void): void;
}

/** Older versions of pg write to the config, which its owner may use again. */
function copyOf(config: Config): Config {
  return Object.getPrototypeOf(config) === Object.prototype
    ? { ...config }
    : (Object.create(config) as Config);
}

/** A statement whose whole answer arrives at once. */
export class PgStatement implements Statement {
  readonly text: string | undefined;
  readonly mayStream = false;
  readonly isStream = false;

  constructor(
    private readonly config: Config | string,
    private readonly values: unknown,
    private readonly callback: Callback,
    private readonly types?: CustomTypesConfig,
  ) {
    this.text = textOf(config);
  }

  get carriesBegin(): boolean {
    const { name, rows, query_timeout, values } = this.given;
    const isPlain = !name && !rows && !query_timeout;
    return isPlain && !!this.text && Array.isArray(this.values ?? values ?? []);
  }

  private get given(): Config {
    return typeof this.config === 'string' ? {} : this.config;
  }

  /** After an error PostgreSQL refuses the rest of a transaction by itself. */
  mayOverlap({ object }: PgConnection): boolean {
    return (object as { pipeline?: boolean }).pipeline === true;
  }

  send(driver: PgConnection, done: Done, begin?: string): void {
    let isAnswered = false;
    const callback = (error: unknown, result?: unknown) => {
      // pg answers twice when it cannot serialise a value.
      if (isAnswered) return;
      isAnswered = true;
      done(error, error ? begin !== undefined : transactionStatus(driver.object) === 'I');
      this.callback(error, result);
    };
    try {
      const config = this.configToSend();
      const cached = statementCacheOf(driver.object)?.queryFor(config, this.values, callback, begin);
      if (cached) driver.forward(cached);
      else if (begin === undefined) driver.forward(config, this.values, callback);
      else driver.forward(queryWithBegin(driver.object, begin, config, this.values, callback));
    } catch (error) {
      process.nextTick(callback, error);
    }
  }

  answer(command: string): void {
    this.callback(null, { command, rowCount: null, oid: null, rows: [], fields: [] });
  }

  refuse(error: unknown): void {
    process.nextTick(this.callback, error);
  }

  abort(): void {}

  split(texts: string[], submit: (part: Statement) => void): boolean {
    const { name, values, queryMode } = this.given as Config & { queryMode?: string };
    // The server takes only one statement with parameters, which is what stops an injected second.
    if (name || queryMode || ((this.values ?? values) as unknown[] | undefined)?.length)
      return false;
    const results: unknown[] = [];
    const next = () => {
      const config = { ...this.given, text: texts[results.length] };
      const onAnswer: Callback = (error, result) => {
        if (error) this.callback(error);
        else if (results.push(result) < texts.length) next();
        else this.callback(null, results);
      };
      submit(new PgStatement(config, undefined, onAnswer, this.types));
    };
    next();
    return true;
  }

  private configToSend(): Config | string {
    const { config, types } = this;
    if (typeof config === 'string') return types ? { text: config, types } : config;
    const copy = copyOf(config);
    if (types) copy.types ??= types;
    return copy;
  }
}

/** A statement that reads its own answer, for as long as it likes. */
class PgStream implements Statement {
  readonly text = undefined;
  readonly mayStream = true;
  readonly carriesBegin = false;
  readonly isStream: boolean;

  constructor(private readonly stream: Submittable) {
    this.isStream = !stream.requiresPreparation;
  }

  mayOverlap(): boolean {
    return false;
  }

  send(driver: PgConnection, done: Done): void {
    const { stream } = this;
    const handleError = stream.handleError.bind(stream);
    const handleReady = stream.handleReadyForQuery.bind(stream);
    let isDone = false;
    const finish = (error?: unknown) => {
      if (!isDone) process.nextTick(done, error);
      isDone = true;
    };
    stream.handleError = (error, connection) => (finish(error), handleError(error, connection));
    stream.handleReadyForQuery = (connection) => (finish(), handleReady(connection));
    driver.forward(stream);
  }

  answer(): void {}

  refuse(error: unknown): void {
    process.nextTick(() => this.stream.handleError(error));
  }

  abort(_driver: PgConnection, error: unknown): void {
    const { stream } = this;
    stream.on?.('error', noop);
    if (stream.destroy) stream.destroy(error);
    else stream.close?.(noop);
  }

  split(): boolean {
    return false;
  }
}

export function textOf(config: unknown): string | undefined {
  const text = typeof config === 'string' ? config : (config as Config | undefined)?.text;
  return typeof text === 'string' ? text : undefined;
}

export function isSubmittable(config: unknown): config is Submittable {
  return typeof (config as Submittable | undefined)?.submit === 'function';
}

/** pg calls back in the context of its socket, which knows nothing of the caller's transaction. */
export function inCallersContext(callback: Callback): Callback {
  const context = new AsyncResource('PooledQuery');
  return (error, result) => context.runInAsyncScope(callback, undefined, error, result);
}

/**
 * Rejects with `error`, and as pg does gives it a stack that leads to the caller in place of the
 * socket. V8 can see the caller only after the tick in which its promise has adopted this one.
 */
export function rejection(error: unknown): Promise<never> {
  return DONE.then(noop).then(() => {
    if (typeof error === 'object') Error.captureStackTrace(error!);
    throw error;
  });
}

/** Takes any of the forms of pg's `query()`, gives the statement to `sender`, and returns as pg does. */
export function submitQuery(
  sender: Sender,
  config: unknown,
  second: unknown,
  third: unknown,
  types?: CustomTypesConfig,
): unknown {
  if (config === null || config === undefined)
    throw new TypeError('Client was passed a null or undefined query');
  const values = typeof second === 'function' ? undefined : second;
  const given = third || (typeof second === 'function' ? second : undefined);

  if (isSubmittable(config)) {
    if (given) config.callback ||= inCallersContext(given as Callback);
    if (types) setDefaultTypes(config, types);
    sender.submit(new PgStream(config));
    return config;
  }

  const callback = given || (config as Config).callback;
  if (callback) {
    if (typeof callback !== 'function') throw new TypeError('callback is not a function');
    sender.submit(new PgStatement(config, values, inCallersContext(callback as Callback), types));
    return undefined;
  }
  return new Promise((resolve) => {
    const settle: Callback = (error, result) => resolve(error ? rejection(error) : result);
    sender.submit(new PgStatement(config, values, settle, types));
  });
}
