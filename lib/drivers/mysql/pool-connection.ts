import type mysql from 'mysql2';
import type { Connection } from 'mysql2/promise';
import { noop } from '../../core/utils/promises.js';
import { ADDS_LISTENER, asClient } from '../../sql/drop-in/as-client.js';
import type { Checkout } from '../../sql/drop-in/checkout.js';
import {
  callbackOf,
  type Command,
  completeCommand,
  coreOf,
  createQuery,
  promiseWrapperOf,
} from './core-connection.js';
import { MysqlStatement } from './mysql-statement.js';
import { dropRowsIfStalled } from './row-stream.js';

/** The settings that say how rows are read. mysql2 takes these with each statement. */
const READING = [
  'bigNumberStrings',
  'dateStrings',
  'decimalNumbers',
  'jsonStrings',
  'namedPlaceholders',
  'nestTables',
  'rowsAsArray',
  'supportBigNumbers',
  'timezone',
  'typeCast',
];
/** Those that say how values are written, which it reads from the connection as it formats. */
const WRITING = ['queryFormat', 'stringifyObjects', 'timezone'];

export type ValueSettings = Record<string, unknown>;
type Method = (...args: unknown[]) => unknown;

function pick(from: object, names: string[]): ValueSettings {
  const given = Object.entries(from).filter(([, value]) => value !== undefined);
  return Object.fromEntries(given.filter(([name]) => names.includes(name)));
}

/** What an ORM's config says about values. The rest of it is the factory's to say. */
export function valueSettingsIn(config: unknown): ValueSettings | undefined {
  const settings = pick(Object(config) as object, [...READING, ...WRITING]);
  return Object.keys(settings).length > 0 ? settings : undefined;
}

function withSettings(
  statement: unknown,
  settings: ValueSettings | undefined,
  config: ValueSettings,
) {
  if (completeCommand(statement, settings, config) || !settings) return statement;
  if (typeof statement === 'string') return { ...settings, sql: statement };
  const { sql, values } = statement as { sql: unknown; values: unknown };
  return { ...settings, ...(statement as object), sql, values };
}

/** What an ORM takes for one of mysql2's pool connections. */
export function poolConnection(
  checkout: Checkout,
  settings: ValueSettings | undefined,
  onRelease: () => void,
): mysql.PoolConnection {
  const core = coreOf(checkout.shared.lease.object as Connection);
  const methods = core as unknown as Record<string, Method>;
  const config = core.config as ValueSettings;
  /** The commands whose rows are still to be read. */
  const streams = new Set<Command>();
  const listeners: [string, Method][] = [];

  function formatting(call: () => unknown): unknown {
    if (!settings) return call();
    const before = WRITING.map((name) => config[name]);
    for (const name of WRITING) config[name] = settings[name] ?? config[name];
    try {
      return call();
    } finally {
      WRITING.forEach((name, index) => (config[name] = before[index]));
    }
  }

  function send(name: string, [statement, ...rest]: unknown[]): unknown {
    const args = [withSettings(statement, settings, config), ...rest];
    if (!checkout.isOver) {
      const sent = checkout.through(() => formatting(() => methods[name]!(...args))) as Command;
      if (sent && !callbackOf(sent)) streams.add(sent.once('end', () => streams.delete(sent)));
      return sent;
    }
    // The connection may have another holder by now, so not even its queue is touched.
    const isMade = typeof (statement as Partial<Command>).emit === 'function';
    const command = isMade ? statement : createQuery(statement, rest[0], rest[1], config);
    checkout.submit(new MysqlStatement(command as Command));
    return command;
  }

  function release(destroy: boolean): void {
    if (wasReleased) return;
    wasReleased = true;
    for (const [event, listener] of listeners.splice(0)) core.removeListener(event, listener);
    streams.forEach(dropRowsIfStalled);
    try {
      // First, so that a listener can still use it.
      if (!destroy && !checkout.isOver) onRelease();
    } finally {
      checkout.release(destroy);
    }
  }

  let wasReleased = false;
  const own = {
    config,
    query: (...args: unknown[]) => send('query', args),
    execute: (...args: unknown[]) => send('execute', args),
    prepare: (...args: unknown[]) => send('prepare', args),
    beginTransaction: (callback: unknown) => send('query', ['START TRANSACTION', callback]),
    commit: (callback: unknown) => send('query', ['COMMIT', callback]),
    rollback: (callback: unknown) => send('query', ['ROLLBACK', callback]),
    format: (...args: unknown[]) => formatting(() => methods.format!(...args)),
    escape: (value: unknown) => formatting(() => core.escape(value)),
    release: () => release(false),
    destroy: () => release(true),
    close: () => release(true),
    // Older versions' promise API calls this and close() in place of destroy().
    _removeFromPool: noop,
    end(callback?: () => void) {
      release(false);
      callback?.();
    },
    [Symbol.dispose]: () => release(false),
    promise: (...args: unknown[]): unknown => promiseWrapperOf(connection, args),
  };

  const connection = asClient<mysql.PoolConnection>(own, core, (name) => {
    const value: unknown = Reflect.get(core, name);
    if (typeof value !== 'function') return value;
    return (...args: unknown[]) => {
      const method = String(name);
      if (ADDS_LISTENER.test(method)) {
        if (wasReleased) return core;
        listeners.push(args as [string, Method]);
      } else if (!/listener|^off$|^resume$/i.test(method)) {
        try {
          checkout.assertUsable(undefined);
        } catch (error) {
          const callback = args.at(-1);
          if (typeof callback !== 'function') throw error;
          return process.nextTick(callback, error);
        }
      }
      return Reflect.apply(value, core, args) as unknown;
    };
  });
  return connection;
}
