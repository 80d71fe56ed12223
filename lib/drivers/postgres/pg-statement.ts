import { AsyncResource } from 'node:async_hooks';
import type { CustomTypesConfig } from 'pg';
import { DONE, noop } from '../../core/utils/promises.js';
import { parseControls } from '../../sql/parse-controls.js';
import type { StatementSink } from '../../sql/sql-connection.js';
import { type Done, type Repeatable, Statement } from '../../sql/statement.js';
import { internals, queryWithBegin, setDefaultTypes } from './client-internals.js';
import { isSubmittable, PgStream } from './pg-stream.js';
import type { PgTarget } from './pg-target.interface.js';
import { POSTGRES_SYNTAX } from './postgres.syntax.js';

export type Callback = (error: unknown, result?: unknown) => void;

interface Config {
  text?: unknown;
  name?: unknown;
  values?: unknown;
  rows?: unknown;
  types?: unknown;
  queryMode?: unknown;
  query_timeout?: number;
  callback?: unknown;
}

/** What pg reads of a config. A class may have these as getters. */
const FIELDS = 'text values name rows types queryMode binary portal rowMode query_timeout'.split(
  ' ',
);

/** Its owner may change the config and its values as soon as `query()` returns. */
function copyOf(given: Config | string, values: unknown, types: unknown): Config {
  const copy: Config = typeof given === 'string' ? { text: given } : { ...given };
  if (typeof given === 'object' && Object.getPrototypeOf(given) !== Object.prototype)
    for (const name of FIELDS) if (name in given) Reflect.set(copy, name, Reflect.get(given, name));
  const all = values || copy.values;
  if (all) copy.values = Array.isArray(all) ? all.slice() : all;
  if (types) copy.types ??= types;
  return copy;
}

/** A statement whose whole answer arrives at once. */
export class PgStatement extends Statement<PgTarget> {
  private readonly config: Config;
  private readonly isBareText: boolean;
  /** Runs while it is queued, since pg counts `query_timeout` from the call. */
  private timeout: { timer: NodeJS.Timeout; endsAt: number } | undefined = undefined;

  constructor(
    given: Config | string,
    values: unknown,
    private readonly callback: Callback,
    types?: CustomTypesConfig,
  ) {
    const config = copyOf(given, values, types);
    const text = textOf(config);
    super(text, parseControls(text, POSTGRES_SYNTAX));
    this.config = config;
    this.isBareText = typeof given === 'string' && !types;
  }

  override get values(): unknown[] | undefined {
    return this.config.values as unknown[] | undefined;
  }

  override get carriesBegin(): boolean {
    const { name, rows, query_timeout, values } = this.config;
    const isPlain = !name && !rows && !query_timeout && !this.timeout;
    return isPlain && !!this.text && Array.isArray(values ?? []);
  }

  override get repeatable(): Repeatable | undefined {
    const { text, config } = this;
    return text ? { text, values: config.values as unknown[] | undefined } : undefined;
  }

  /** After an error PostgreSQL refuses the rest of a transaction by itself. */
  override mayOverlap(target: PgTarget): boolean {
    return target.isPipelined;
  }

  override onQueued({ object }: PgTarget, withdraw: (error: unknown) => void): void {
    const millis =
      this.config.query_timeout || internals(object).connectionParameters.query_timeout;
    if (!millis) return;
    const timer = setTimeout(() => withdraw(new Error('Query read timeout')), millis);
    this.timeout = { timer, endsAt: performance.now() + Number(millis) };
  }

  write(target: PgTarget, done: Done, begin?: string): void {
    const { config, timeout } = this;
    if (timeout) {
      clearTimeout(timeout.timer);
      config.query_timeout = Math.max(1, timeout.endsAt - performance.now());
    }
    let isAnswered = false;
    const callback = (failure: unknown, result?: unknown) => {
      // pg answers twice when it cannot serialise a value.
      if (isAnswered) return;
      isAnswered = true;
      const error = this.reported(failure);
      done(error, error ? undefined : target.lastStatus !== 'I');
      this.callback(this.explain(error), result);
    };
    // pg copies a config property by property, and a text not at all.
    const query = this.isBareText && !timeout ? this.text : config;
    try {
      const cached = target.statementCache?.queryFor(config, callback, begin);
      if (cached) target.forward(cached);
      else if (begin === undefined) target.forward(query, config.values, callback);
      else target.forward(queryWithBegin(target.object, begin, query, config.values, callback));
    } catch (error) {
      process.nextTick(callback, error);
    }
  }

  override answer(command: string): void {
    this.callback(null, { command, rowCount: null, oid: null, rows: [], fields: [] });
  }

  refuse(error: unknown): void {
    clearTimeout(this.timeout?.timer);
    process.nextTick(this.callback, error);
  }

  override split(nextText: () => string | undefined, submit: (part: Statement) => void): boolean {
    const { config } = this;
    // The server takes only one statement with parameters, which is what stops an injected second.
    if (config.name || config.queryMode || this.values?.length) return false;
    const results: unknown[] = [];
    const onAnswer = inCallersContext((error, result) => {
      if (error) return this.callback(error);
      results.push(result);
      next();
    });
    const next = () => {
      const text = nextText();
      if (text === undefined) this.callback(null, results.flat());
      else submit(new PgStatement({ ...config, text }, undefined, onAnswer));
    };
    next();
    return true;
  }
}

export function textOf(config: unknown): string | undefined {
  const text = typeof config === 'string' ? config : (config as Config | undefined)?.text;
  return typeof text === 'string' ? text : undefined;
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

/** Takes any of the forms of pg's `query()`, gives the statement to `sink`, and returns as pg does. */
export function submitQuery(
  sink: StatementSink,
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
    sink.submit(new PgStream(config));
    return config;
  }

  const callback = given || (config as Config).callback;
  if (callback) {
    if (typeof callback !== 'function') throw new TypeError('callback is not a function');
    sink.submit(new PgStatement(config, values, inCallersContext(callback as Callback), types));
    return undefined;
  }
  return new Promise((resolve) => {
    const settle: Callback = (error, result) => resolve(error ? rejection(error) : result);
    sink.submit(new PgStatement(config, values, settle, types));
  });
}
