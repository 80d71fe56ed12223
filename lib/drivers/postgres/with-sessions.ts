import type { Client } from 'pg';
import type { PooledObjectHooks } from '../../core/interfaces/pooled-object-factory.interface.js';
import { PgConnection, type SessionScope } from './pg-connection.js';
import { encodeSettings, type SessionSettings } from './session-settings.js';

export interface SessionOptions {
  /**
   * Gives the settings for the running call, such as its tenant. It is called in the borrower's
   * context on every loan. The connection then has those settings, and none of the last borrower's.
   */
  session?: () => SessionSettings | undefined;
  /**
   * How long the settings stay on the server. Default: `'transaction'` behind a proxy such as
   * PgBouncer, which may hand a server connection to another client, and otherwise `'connection'`.
   */
  sessionScope?: 'connection' | 'transaction';
}

/** Adds tenant sessions to a factory. Without the `session` option it is returned as it is. */
export function withSessions<Factory extends PooledObjectHooks<Client>>(
  factory: Factory,
  { session, sessionScope }: SessionOptions,
): Factory {
  const scope = readScope(sessionScope);
  if (session === undefined) return factory;
  if (typeof session !== 'function') {
    throw new TypeError('The "session" option of postgresFactory must be a function.');
  }
  return {
    ...factory,
    session: {
      wanted: () => encodeSettings(session()),
      same: Object.is,
      apply: (client: Client, settings: string | undefined) =>
        PgConnection.of(client).applySession(settings, scope),
    },
  };
}

function readScope(given: unknown): SessionScope | undefined {
  const scope = typeof given === 'string' ? given.trim().toLowerCase() : given;
  if (scope === undefined || scope === '') return undefined;
  if (scope === 'connection' || scope === 'transaction') return scope;
  throw new TypeError(
    'The "sessionScope" option of postgresFactory must be "connection" or "transaction".',
  );
}
