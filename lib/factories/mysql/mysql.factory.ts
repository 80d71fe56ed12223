import type { Connection, ConnectionOptions } from 'mysql2/promise';
import type {
  KeyedPooledObjectFactory,
  PooledObjectFactory,
} from '../../core/interfaces/pooled-object-factory.interface.js';
import { checkOptions, SQL_OPTIONS } from '../sql/check-options.js';
import type { ConfigByKey } from '../sql/sql-factory-options.interface.js';
import { sqlFactory } from '../sql/sql.factory.js';
import { closeConnection, openConnection } from './connection-lifecycle.js';
import type { MysqlFactoryOptions } from './mysql-factory-options.interface.js';
import { mysqlDialect } from './mysql.dialect.js';
import { resetConnection } from './reset-connection.js';

/**
 * Pools `mysql2/promise` connections to MySQL or MariaDB. A transaction left open is rolled back
 * on return, and a query that is running when its connection is reclaimed is killed on the server.
 *
 * @param config mysql2's connection settings, or a connection string.
 */
export function mysqlFactory(
  config: ConnectionOptions | string,
  options?: MysqlFactoryOptions,
): PooledObjectFactory<Connection>;
/** Pools `mysql2/promise` connections by key, such as one database for each tenant. */
export function mysqlFactory(
  configByKey: ConfigByKey<ConnectionOptions>,
  options?: MysqlFactoryOptions,
): KeyedPooledObjectFactory<Connection>;
export function mysqlFactory(
  source: ConnectionOptions | string | ConfigByKey<ConnectionOptions>,
  options: MysqlFactoryOptions = {},
): PooledObjectFactory<Connection> | KeyedPooledObjectFactory<Connection> {
  const checked = checkOptions('mysqlFactory', options, {
    ...SQL_OPTIONS,
    resetSession: 'boolean',
  });
  const { validationQuery } = checked;
  return sqlFactory<ConnectionOptions, Connection>(source, {
    format: {
      factoryName: 'mysqlFactory',
      urlOption: 'uri',
      urlPattern: /^[\w+]+:\/\//,
      urlExample: 'mysql://user@host:3306/database',
    },
    dialect: mysqlDialect,
    connect: openConnection,
    destroy: closeConnection,
    async validate(connection) {
      await (validationQuery ? connection.query(validationQuery) : connection.ping());
      return true;
    },
    passivate: (connection) => resetConnection(connection, checked),
    // mysql2's types leave out close(), its other name for destroy().
    closeMethods: ['end', 'destroy', 'close', Symbol.asyncDispose] as (keyof Connection)[],
  });
}
