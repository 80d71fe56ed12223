import type { Client, ClientConfig, Submittable } from 'pg';
import { callback, string } from '../../core/config/value-types.js';
import type {
  KeyedPooledObjectFactory,
  PooledObjectFactory,
} from '../../core/interfaces/pooled-object-factory.interface.js';
import { readSqlOptions } from '../../sql/factory/read-sql-options.js';
import type {
  ConfigByKey,
  SqlFactoryOptions,
} from '../../sql/factory/sql-factory-options.interface.js';
import { sqlFactory } from '../../sql/factory/sql.factory.js';
import { untraced } from '../../sql/factory/untraced.js';
import { POSTGRES_FORMAT } from './client-config.js';
import { closeClient, openClient } from './client-lifecycle.js';
import { pgDriver } from './pg-driver.js';
import { PgConnection, postgresDialect } from './pg-connection.js';
import { postgresReplication } from './postgres-replication.js';
import { resetClient } from './reset-client.js';
import { PgSandboxHost } from './sandbox/pg-sandbox-host.js';
import {
  STATEMENT_CACHE_OPTIONS,
  type StatementCacheOptions,
  CachePolicy,
} from './statement-cache/cache-policy.js';
import { withSessions, type SessionOptions } from './with-sessions.js';

/** pg's client settings. The port may come straight from the environment. */
export interface PostgresConfig extends Omit<ClientConfig, 'port'> {
  port?: number | string;
}

export interface PostgresFactoryOptions
  extends SqlFactoryOptions, SessionOptions, StatementCacheOptions {}

/**
 * Pools pg clients. A transaction left open is rolled back on return, and a query that is running
 * when its connection is reclaimed is cancelled on the server.
 *
 * @param config pg's client settings, or a connection string.
 */
export function postgresFactory(
  config: PostgresConfig | string,
  options?: PostgresFactoryOptions,
): PooledObjectFactory<Client>;
/** Pools pg clients by key, such as one database for each tenant. */
export function postgresFactory(
  configByKey: ConfigByKey<PostgresConfig>,
  options?: PostgresFactoryOptions,
): KeyedPooledObjectFactory<Client>;
export function postgresFactory(
  source: PostgresConfig | string | ConfigByKey<PostgresConfig>,
  options?: PostgresFactoryOptions,
): PooledObjectFactory<Client> | KeyedPooledObjectFactory<Client> {
  pgDriver.checkVersion();
  if (process.env.NODE_PG_FORCE_NATIVE) {
    throw new Error(
      'postgresFactory does not work with pg-native, whose queries it cannot stop. Unset NODE_PG_FORCE_NATIVE.',
    );
  }
  const { validationQuery, resetQuery, allowExitOnIdle, session, sessionScope, ...cacheOptions } =
    readSqlOptions('postgresFactory', options, {
      session: callback,
      sessionScope: string,
      ...STATEMENT_CACHE_OPTIONS,
    });
  const cachePolicy = CachePolicy.from(cacheOptions);
  const factory = sqlFactory<ClientConfig, Client>(
    source as ClientConfig | string | ConfigByKey<ClientConfig>,
    {
      format: POSTGRES_FORMAT,
      dialect: postgresDialect,
      sandbox: PgSandboxHost,
      replication: postgresReplication,
      allowExitOnIdle,
      socketOf: (client) => client.connection.stream,
      connect: (...args) => openClient(...args, cachePolicy),
      statementCache: cachePolicy?.stats,
      destroy: closeClient,
      validate: (client) =>
        untraced(() => client.query(validationQuery ?? 'SELECT 1')).then(() => true),
      passivate: (client) => resetClient(client, resetQuery),
      lastActiveAt: (client) => PgConnection.of(client).origin.health.lastActiveAt,
      closeMethods: ['end'],
      promiseMethods: answersOnce,
      callbackMethods: answersOnce,
    },
  );
  return withSessions(factory, { session, sessionScope });
}

/** Given a cursor or a stream, `query` returns that, and may never call back. */
function answersOnce(name: PropertyKey, [query]: readonly unknown[]): boolean {
  if (name === 'query') return typeof (query as Partial<Submittable> | null)?.submit !== 'function';
  return name === 'end' || name === 'connect';
}
