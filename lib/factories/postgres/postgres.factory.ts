import type { Client, ClientConfig } from 'pg';
import type {
  KeyedPooledObjectFactory,
  PooledObjectFactory,
} from '../../core/interfaces/pooled-object-factory.interface.js';
import { checkOptions, SQL_OPTIONS } from '../sql/check-options.js';
import type { ConfigByKey, SqlFactoryOptions } from '../sql/sql-factory-options.interface.js';
import { sqlFactory } from '../sql/sql.factory.js';
import { closeClient, openClient } from './client-lifecycle.js';
import { resetClient } from './reset-client.js';

/**
 * Pools pg clients. A transaction left open is rolled back on return, and a query that is running
 * when its connection is reclaimed is cancelled on the server.
 *
 * @param config pg's client settings, or a connection string.
 */
export function postgresFactory(
  config: ClientConfig | string,
  options?: SqlFactoryOptions,
): PooledObjectFactory<Client>;
/** Pools pg clients by key, such as one database for each tenant. */
export function postgresFactory(
  configByKey: ConfigByKey<ClientConfig>,
  options?: SqlFactoryOptions,
): KeyedPooledObjectFactory<Client>;
export function postgresFactory(
  source: ClientConfig | string | ConfigByKey<ClientConfig>,
  options: SqlFactoryOptions = {},
): PooledObjectFactory<Client> | KeyedPooledObjectFactory<Client> {
  const { validationQuery, resetQuery } = checkOptions('postgresFactory', options, SQL_OPTIONS);
  return sqlFactory<ClientConfig, Client>(source, {
    format: {
      factoryName: 'postgresFactory',
      urlOption: 'connectionString',
      // pg also takes the directory of a Unix socket.
      urlPattern: /^([\w+]+:\/|\/)/,
      urlExample: 'postgres://user@host:5432/database',
    },
    connect: openClient,
    destroy: closeClient,
    validate: (client) => client.query(validationQuery || 'SELECT 1').then(() => true),
    passivate: (client) => resetClient(client, resetQuery),
    closeMethods: ['end'],
  });
}
