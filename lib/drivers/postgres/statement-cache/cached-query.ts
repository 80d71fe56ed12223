import type { Client, DatabaseError, FieldDef } from 'pg';
import { noop } from '../../../core/utils/promises.js';
import { sendNext, type Wire } from '../client-internals.js';
import { Inspection } from './inspection.js';
import { BIND_AND_EXECUTE, PORTAL, RELEASE, SAVEPOINT } from './messages.js';
import { Entry, type Named } from './prepared-statements.js';

/** A statement is run from its entry, or inspected and then run as usual. */
export type Plan = Entry | Inspection;

/** What pg's `query()` may be given. */
export type QueryConfig = Partial<
  Record<
    | 'text'
    | 'values'
    | 'name'
    | 'rows'
    | 'portal'
    | 'types'
    | 'rowMode'
    | 'binary'
    | 'query_timeout',
    unknown
  >
>;

export interface CacheOwner {
  readonly client: Client;
  /** The server's transaction status. */
  readonly status: string | undefined;
  readonly closing: string[];
  onPassed(plan: Plan): void;
  onFailed(plan: Plan, error: DatabaseError): void;
}

interface ExtendedWire extends Wire {
  parse(message: { text: string; name?: string; types?: number[] }): void;
  bind(message: {
    statement?: string;
    portal?: string;
    values?: unknown[];
    binary?: boolean;
  }): void;
  describe(message: { type: 'S' | 'P'; name?: string }): void;
  close(message: { type: 'S' | 'P'; name: string }): void;
}

/** The part of `pg.Query` that a client calls. */
declare class Query {
  constructor(config: unknown, values: unknown, callback: unknown);
  values: unknown[];
  binary?: boolean;
  submit(wire: Wire): Error | null;
  prepare(wire: object): void;
  handleRowDescription(message: { fields: FieldDef[] }): void;
  handleDataRow(message: { fields: string[] }): void;
  handleCommandComplete(message: unknown, wire: Wire): void;
  handleError(error: unknown, wire: Wire): void;
}

const UNDO_SAVEPOINT = [`ROLLBACK TO ${SAVEPOINT}`, RELEASE];

/** Cancels, timeouts, deadlocks, and a server in trouble. None is the cache's doing. */
const FINAL = /^(?:40|53|55P03|57|58)/;

/**
 * Whatever can fail because of the cache comes in a trial, ahead of Execute and in the same write.
 * If the trial fails the server skips the rest, so nothing has run, and the statement is sent again
 * as pg would have sent it. In a transaction the trial is under a savepoint. Execute is not, so it
 * takes no transaction id of its own.
 */
function withCache(Base: typeof Query) {
  const serialise = serialiserOf(Base);

  return class CachedQuery extends Base {
    static readonly serialise = serialise;
    query_timeout: unknown = undefined;
    /** A tracer that adds a comment copies this query's fields into a plain config. */
    rowMode: unknown = undefined;
    cache!: CacheOwner;
    begin: string | undefined = undefined;
    /** Set until the trial has passed or failed. */
    plan: Plan | undefined = undefined;
    private hasSavepoint = false;
    private isResend = false;
    private isAbandoned = false;
    /** The replies to come from commands of our own, before the trial and after it. */
    private leading = 0;
    private trailing = 0;

    override submit(wire: ExtendedWire): Error | null {
      wire.stream.cork?.();
      try {
        for (let name; (name = this.cache.closing.pop());) {
          wire.close({ type: 'S', name });
          delete wire.parsedStatements[name];
        }
        if (this.isResend) this.undoTrial(wire);
        // Either may have come about while it waited in pg's queue.
        if (this.cache.status === 'E' || (this.plan instanceof Entry && this.plan.isDropped))
          this.plan = undefined;
        if (this.begin !== undefined) this.lead(wire, this.begin);

        const { plan } = this;
        if (!plan) return super.submit(wire);
        // A transaction that begins here can simply be begun again.
        this.hasSavepoint = this.cache.status === 'T';
        if (this.hasSavepoint) this.lead(wire, SAVEPOINT);
        this.trailing = Number(this.hasSavepoint);
        return plan instanceof Inspection ? this.inspect(wire, plan) : this.run(wire, plan);
      } finally {
        wire.stream.uncork?.();
      }
    }

    private run(wire: ExtendedWire, { statement, guard }: Entry): null {
      const portal = this.hasSavepoint ? PORTAL : '';
      parseOnce(wire, statement);
      // Tenant sessions look here for the text of a statement that is only bound.
      wire.parsedStatements[statement.name] = statement.text;
      wire.bind({ statement: statement.name, portal, values: this.values, binary: this.binary });
      // Bind has locked the tables, so no migration can come between the guard and Execute.
      parseOnce(wire, guard);
      write(wire, this.hasSavepoint ? guard.underSavepoint : guard.alone);
      return null;
    }

    private inspect(wire: ExtendedWire, { text, query, values }: Inspection): Error | null {
      wire.parse({ text });
      wire.describe({ type: 'S' });
      wire.parse({ text: query });
      wire.bind({ values: values.map(serialise) });
      wire.execute({});
      if (this.hasSavepoint) command(wire, RELEASE);
      return super.submit(wire);
    }

    private lead(wire: ExtendedWire, text: string): void {
      command(wire, text);
      this.leading++;
    }

    private undoTrial(wire: ExtendedWire): void {
      this.trailing = 0;
      if (this.hasSavepoint) this.begin = undefined;
      if (this.cache.status !== 'E') return;
      for (const text of this.hasSavepoint ? UNDO_SAVEPOINT : ['ROLLBACK']) this.lead(wire, text);
    }

    private pass(plan: Plan): void {
      this.plan = undefined;
      this.cache.onPassed(plan);
    }

    override handleRowDescription(message: { fields: FieldDef[] }): void {
      const { plan } = this;
      if (!plan) super.handleRowDescription(message);
      else if (plan instanceof Inspection) plan.fields = message.fields;
      else this.pass(plan);
    }

    override handleDataRow(message: { fields: string[] }): void {
      if (this.plan instanceof Inspection) this.plan.answer = message.fields[0]!;
      else super.handleDataRow(message);
    }

    override handleCommandComplete(message: unknown, wire: Wire): void {
      if (this.leading > 0) this.leading--;
      else if (this.plan) this.pass(this.plan);
      else if (this.trailing > 0) this.trailing--;
      else super.handleCommandComplete(message, wire);
    }

    override handleError(error: DatabaseError, wire: Wire): void {
      const { plan } = this;
      if (!plan || this.leading > 0 || this.isAbandoned || isFinal(error)) {
        // After pg's own query_timeout the server's replies still come here.
        this.isAbandoned = true;
        return super.handleError(error, wire);
      }
      this.plan = undefined;
      this.isResend = true;
      this.cache.onFailed(plan, error);
      sendNext(this.cache.client, this);
    }
  };
}

/** An error that names no routine is pg's or a proxy's. */
function isFinal({ routine, severity, code }: DatabaseError): boolean {
  return !routine || severity === 'FATAL' || FINAL.test(code!);
}

function command(wire: ExtendedWire, text: string): void {
  wire.parse({ text });
  write(wire, BIND_AND_EXECUTE);
}

function write({ stream }: Wire, messages: Buffer): void {
  if (stream.writable) stream.write(messages);
}

function parseOnce(wire: ExtendedWire, named: Named): void {
  if (named.isParsed) return;
  // An attempt that was cancelled may have got this far.
  wire.close({ type: 'S', name: named.name });
  wire.parse(named);
}

/** pg gives its conversion of values to the wire, and not every version exports it. */
function serialiserOf(Base: typeof Query): (value: unknown) => unknown {
  let serialise!: (value: unknown) => unknown;
  const bind = (message: { valueMapper: typeof serialise }) => (serialise = message.valueMapper);
  const wire = { parse: noop, bind, describe: noop, execute: noop, sync: noop };
  new Base('', [], noop).prepare(wire);
  return (value) => serialise(value);
}

const classes = new WeakMap<typeof Query, ReturnType<typeof withCache>>();

/** Returns `undefined` for values that cannot be serialised, which are pg's to report. */
export function cachedQuery(
  cache: CacheOwner,
  plan: Plan,
  config: QueryConfig,
  callback: unknown,
  begin?: string,
): object | undefined {
  const Base = (cache.client.constructor as unknown as { Query: typeof Query }).Query;
  let CachedQuery = classes.get(Base);
  if (!CachedQuery) classes.set(Base, (CachedQuery = withCache(Base)));

  // pg copies a config property by property, which costs more than all the rest of this.
  const isBare = !config.rowMode && !config.types && !config.binary;
  const query = new CachedQuery(isBare ? plan.text : config, undefined, callback);
  try {
    // Before anything is written, and once, so that a resend has the same values.
    query.values = (config.values as unknown[]).map(CachedQuery.serialise);
  } catch {
    return undefined;
  }
  query.query_timeout = config.query_timeout;
  query.rowMode = config.rowMode;
  query.cache = cache;
  query.plan = plan;
  query.begin = begin;
  return query;
}
