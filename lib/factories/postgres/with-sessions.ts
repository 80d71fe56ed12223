import type { Client } from 'pg';
import type { PooledObjectHooks } from '../../core/interfaces/pooled-object-factory.interface.js';
import { internals } from './client-internals.js';
import { ConnectionSession } from './connection-session.js';
import { PerTransactionSession } from './per-transaction-session.js';
import { encodeSettings, type SessionSettings } from './session-settings.js';

export interface SessionOptions {
  /**
   * Gives the settings for the running call, such as its tenant. It is called in the borrower's
   * context on every loan. The connection then has those settings, and none of the last borrower's.
   */
  session?: () => SessionSettings | undefined;
  /**
   * How long the settings stay on the server. Behind a proxy that shares server connections between
   * transactions, such as PgBouncer in transaction mode, it must be `'transaction'`.
   * Default: `'connection'`.
   */
  sessionScope?: 'connection' | 'transaction';
}

/** Adds tenant sessions to a factory. Without the `session` option it is returned as it is. */
export function withSessions<Factory extends PooledObjectHooks<Client>>(
  factory: Factory,
  { session, sessionScope }: SessionOptions,
): Factory {
  const isPerTransaction = readScope(sessionScope) === 'transaction';
  if (session === undefined) return factory;
  if (typeof session !== 'function') {
    throw new TypeError('The "session" option of postgresFactory must be a function.');
  }

  const Session = isPerTransaction ? PerTransactionSession : ConnectionSession;
  const sessions = new WeakMap<Client, InstanceType<typeof Session>>();
  const apply = (client: Client, settings: string | undefined) => {
    if (!sessions.has(client)) sessions.set(client, new Session(client));
    return sessions.get(client)!.apply(settings);
  };
  const wanted = () => encodeSettings(session());
  const hooks = { ...factory, session: { wanted, same: Object.is, apply } };
  if (!isPerTransaction) return hooks;

  // The pool's own statements get no settings: DISCARD ALL must be alone in its transaction.
  const reset = (client: Client) => {
    void sessions.get(client)?.apply(undefined);
    return factory.passivate?.(client);
  };
  return {
    ...hooks,
    // Statements that the borrower did not wait for are still its own.
    passivate: (client: Client) =>
      internals(client).readyForQuery ? reset(client) : client.query('').then(() => reset(client)),
  };
}

function readScope(given: unknown): string {
  const scope = typeof given === 'string' ? given.trim().toLowerCase() : (given ?? '');
  if (scope === '' || scope === 'connection' || scope === 'transaction') return scope;
  throw new TypeError(
    'The "sessionScope" option of postgresFactory must be "connection" or "transaction".',
  );
}
