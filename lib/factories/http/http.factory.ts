import type { buildConnector, Client } from 'undici';
import type { KeyedPooledObjectFactory } from '../../core/interfaces/pooled-object-factory.interface.js';
import { loadPeer } from '../../core/utils/load-peer.js';
import { abortable } from '../common/abortable.js';
import { HttpConnection } from './http-connection.js';
import type { HttpFactoryOptions } from './http-factory-options.interface.js';
import { parseOrigin } from './parse-origin.js';

/**
 * Pools undici `Client`s, one connection each, keyed by origin (`https://api.example.com`).
 * By default it keeps 20 connections in total and 2 for each origin.
 */
export function httpFactory(options: HttpFactoryOptions = {}): KeyedPooledObjectFactory<Client> {
  const connections = new WeakMap<Client, HttpConnection>();
  // One for all connections, so that they share its cache of TLS sessions.
  let connector: buildConnector.connector | undefined;

  return {
    keyed: true,
    defaults: { maxTotal: 20, maxTotalPerKey: 2 },
    closeMethods: ['close', 'destroy'],

    async create({ key, signal, invalidate }) {
      const origin = parseOrigin(key);
      const undici = await loadPeer(() => import('undici'), 'undici');
      signal.throwIfAborted();
      connector ??= connectorFor(options, undici.buildConnector);

      const connection = new HttpConnection(undici.Client, connector, origin, options, invalidate);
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
  { connect, connectTimeout: timeout, ...options }: HttpFactoryOptions,
  build: typeof buildConnector,
): buildConnector.connector {
  if (typeof connect === 'function') return connect;
  const { maxCachedSessions, socketPath, autoSelectFamily, autoSelectFamilyAttemptTimeout } =
    options;
  return build({
    timeout,
    maxCachedSessions,
    socketPath,
    autoSelectFamily,
    autoSelectFamilyAttemptTimeout,
    ...connect,
  } as buildConnector.BuildOptions);
}
