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
   * How long the settings stay on the server. Default: `'transaction'` behind a proxy such as
   * PgBouncer, which may hand a server connection to another client, and otherwise `'connection'`.
   */
  sessionScope?: 'connection' | 'transaction';
}

type Session = ConnectionSession | PerTransactionSession;

const SCOPES = { connection: ConnectionSession, transaction: PerTransactionSession };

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
  const sessions = new WeakMap<Client, Session>();

  async function firstApply(client: Client, settings: string | undefined): Promise<void> {
    const made = new SCOPES[scope ?? (await scopeFor(client))](client);
    sessions.set(client, made);
    await made.apply(settings);
  }

  return {
    ...factory,
    session: {
      wanted: () => encodeSettings(session()),
      same: Object.is,
      apply(client: Client, settings: string | undefined) {
        const known = sessions.get(client);
        return known ? known.apply(settings) : firstApply(client, settings);
      },
    },
    passivate(client: Client) {
      const known = sessions.get(client);
      if (!(known instanceof PerTransactionSession)) return factory.passivate?.(client);
      // The pool's own statements get no settings: DISCARD ALL must be alone in its transaction.
      const reset = () => {
        known.apply(undefined);
        return factory.passivate?.(client);
      };
      // Those that the borrower did not wait for are still its own.
      return internals(client).readyForQuery ? reset() : client.query('').then(reset);
    },
  };
}

/** A proxy that pools connections gives its client a process id of its own making. */
async function scopeFor(client: Client): Promise<keyof typeof SCOPES> {
  const { rowCount } = await client.query('SELECT WHERE pg_catalog.pg_backend_pid() = $1', [
    internals(client).processID,
  ]);
  return rowCount === 1 ? 'connection' : 'transaction';
}

function readScope(given: unknown): keyof typeof SCOPES | undefined {
  const scope = typeof given === 'string' ? given.trim().toLowerCase() : given;
  if (scope === undefined || scope === '') return undefined;
  if (scope === 'connection' || scope === 'transaction') return scope;
  throw new TypeError(
    'The "sessionScope" option of postgresFactory must be "connection" or "transaction".',
  );
}
