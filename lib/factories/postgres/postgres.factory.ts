import type { Client, ClientConfig } from 'pg';
import type {
  KeyedPooledObjectFactory,
  PooledObjectFactory,
} from '../../core/interfaces/pooled-object-factory.interface.js';
import { checkOptions, SQL_OPTIONS } from '../sql/check-options.js';
import type { ConfigByKey, SqlFactoryOptions } from '../sql/sql-factory-options.interface.js';
import { sqlFactory } from '../sql/sql.factory.js';
import { closeClient, openClient } from './client-lifecycle.js';
import { postgresDialect } from './postgres.dialect.js';
import { resetClient } from './reset-client.js';
import { withSessions, type SessionOptions } from './with-sessions.js';

export interface PostgresFactoryOptions extends SqlFactoryOptions, SessionOptions {}

/**
 * Pools pg clients. A transaction left open is rolled back on return, and a query that is running
 * when its connection is reclaimed is cancelled on the server.
 *
 * @param config pg's client settings, or a connection string.
 */
export function postgresFactory(
  config: ClientConfig | string,
  options?: PostgresFactoryOptions,
): PooledObjectFactory<Client>;
/** Pools pg clients by key, such as one database for each tenant. */
export function postgresFactory(
  configByKey: ConfigByKey<ClientConfig>,
  options?: PostgresFactoryOptions,
): KeyedPooledObjectFactory<Client>;
export function postgresFactory(
  source: ClientConfig | string | ConfigByKey<ClientConfig>,
  options: PostgresFactoryOptions = {},
): PooledObjectFactory<Client> | KeyedPooledObjectFactory<Client> {
  const { validationQuery, resetQuery, session, sessionScope } = checkOptions(
    'postgresFactory',
    options,
    { ...SQL_OPTIONS, session: 'function', sessionScope: 'string' },
  );
  const factory = sqlFactory<ClientConfig, Client>(source, {
    format: {
      factoryName: 'postgresFactory',
      urlOption: 'connectionString',
      // pg also takes the directory of a Unix socket.
      urlPattern: /^([\w+]+:\/|\/)/,
      urlExample: 'postgres://user@host:5432/database',
    },
    dialect: postgresDialect,
    connect: openClient,
    destroy: closeClient,
    validate: (client) => client.query(validationQuery || 'SELECT 1').then(() => true),
    passivate: (client) => resetClient(client, resetQuery),
    closeMethods: ['end'],
  });
  return withSessions(factory, { session, sessionScope });
}
