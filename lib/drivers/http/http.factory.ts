import type { buildConnector, Client } from 'undici';
import type { KeyedPooledObjectFactory } from '../../core/interfaces/pooled-object-factory.interface.js';
import { abortable } from '../../core/utils/abortable.js';
import { HttpConnection } from './http-connection.js';
import type { HttpFactoryOptions } from './http-factory-options.interface.js';
import { parseOrigin } from './parse-origin.js';
import { type HttpSettings, readHttpOptions } from './read-http-options.js';
import { undiciDriver } from './undici-driver.js';

/** Each takes a completion callback as this argument, and returns a promise without one. */
const CALLBACK_AT = new Map<PropertyKey, number>([
  ['request', 1],
  ['connect', 1],
  ['upgrade', 1],
  ['stream', 2],
  ['close', 0],
  ['destroy', 0],
]);

function hasCallback(name: PropertyKey, args: readonly unknown[]): boolean {
  return args.slice(CALLBACK_AT.get(name) ?? Infinity).some((arg) => typeof arg === 'function');
}

/**
 * Pools undici `Client`s, one connection each, keyed by origin (`https://api.example.com`).
 * By default it keeps 20 connections in total and 2 for each origin.
 */
export function httpFactory(options: HttpFactoryOptions = {}): KeyedPooledObjectFactory<Client> {
  const settings = readHttpOptions(options);
  undiciDriver.checkVersion();
  const connections = new WeakMap<Client, HttpConnection>();
  // One for all connections, so that they share its cache of TLS sessions.
  let connector: buildConnector.connector | undefined;

  return {
    keyed: true,
    defaults: { maxTotal: 20, maxTotalPerKey: 2, createBackoffMillis: 1000 },
    closeMethods: ['close', 'destroy'],
    promiseMethods: (name, args) => CALLBACK_AT.has(name) && !hasCallback(name, args),
    callbackMethods: hasCallback,

    async create({ key, signal, invalidate }) {
      const origin = parseOrigin(key);
      const undici = undiciDriver.load();
      signal.throwIfAborted();
      connector ??= connectorFor(settings, undici.buildConnector);

      const connection = new HttpConnection(undici.Client, connector, origin, settings, invalidate);
      await abortable(signal, connection.open(), () => connection.destroy());
      connections.set(connection.client, connection);
      return connection.client;
    },

    validate: (client) => connections.get(client)!.isOpen,
    activate: (client) => connections.get(client)!.activate(),
    passivate: (client) => connections.get(client)!.passivate(),
    destroy: (client) => connections.get(client)!.destroy(),
  };
}

/** The connector that a Client would have built for itself from these options. */
function connectorFor(
  { connect, connectTimeout: timeout, tls, ...options }: HttpSettings,
  build: typeof buildConnector,
): buildConnector.connector {
  if (typeof connect === 'function') return connect;
  const { maxCachedSessions, socketPath, autoSelectFamily, autoSelectFamilyAttemptTimeout } =
    options;
  return build({
    ...tls,
    timeout,
    maxCachedSessions,
    socketPath,
    autoSelectFamily,
    autoSelectFamilyAttemptTimeout,
    ...connect,
    // Undici 8 offers HTTP/2 unless it is told not to.
    allowH2: false,
  } as buildConnector.BuildOptions);
}
