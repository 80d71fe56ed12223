import type { Connection } from 'mysql2/promise';
import { flag } from '../../core/config/value-types.js';
import type {
  KeyedPooledObjectFactory,
  PooledObjectFactory,
} from '../../core/interfaces/pooled-object-factory.interface.js';
import { readSqlOptions } from '../../sql/factory/read-sql-options.js';
import type { ConfigByKey } from '../../sql/factory/sql-factory-options.interface.js';
import { sqlFactory } from '../../sql/factory/sql.factory.js';
import { untraced } from '../../sql/factory/untraced.js';
import { MYSQL_FORMAT } from './connection-config.js';
import { closeConnection, openConnection, resetConnection } from './connection-lifecycle.js';
import { mysqlDriver } from './mysql-driver.js';
import type { MysqlConfig, MysqlFactoryOptions } from './mysql-factory-options.interface.js';
import { MysqlConnection, mysqlDialect } from './mysql-connection.js';
import { MysqlSandboxHost } from './sandbox/mysql-sandbox-host.js';
import { mysqlReplication } from './mysql-replication.js';

const PROMISE_METHODS: (keyof Connection)[] = [
  'query',
  'execute',
  'prepare',
  'beginTransaction',
  'commit',
  'rollback',
  'changeUser',
  'connect',
  'ping',
  'reset',
  'end',
  Symbol.asyncDispose,
];

/**
 * Pools `mysql2/promise` connections to MySQL or MariaDB. A transaction left open is rolled back
 * on return, and a query that is running when its connection is reclaimed is killed on the server.
 *
 * @param config mysql2's connection settings, or a connection string.
 */
export function mysqlFactory(
  config: MysqlConfig | string,
  options?: MysqlFactoryOptions,
): PooledObjectFactory<Connection>;
/** Pools `mysql2/promise` connections by key, such as one database for each tenant. */
export function mysqlFactory(
  configByKey: ConfigByKey<MysqlConfig>,
  options?: MysqlFactoryOptions,
): KeyedPooledObjectFactory<Connection>;
export function mysqlFactory(
  source: MysqlConfig | string | ConfigByKey<MysqlConfig>,
  options?: MysqlFactoryOptions,
): PooledObjectFactory<Connection> | KeyedPooledObjectFactory<Connection> {
  mysqlDriver.checkVersion();
  const checked = readSqlOptions('mysqlFactory', options, { resetSession: flag });
  const { validationQuery, allowExitOnIdle } = checked;
  return sqlFactory<MysqlConfig, Connection>(source, {
    format: MYSQL_FORMAT,
    dialect: mysqlDialect,
    sandbox: MysqlSandboxHost,
    replication: mysqlReplication,
    allowExitOnIdle,
    socketOf: (connection) => MysqlConnection.of(connection).core.stream,
    connect: (config, context, failover) => openConnection(config, context, failover, checked),
    destroy: closeConnection,
    async validate(connection) {
      await untraced<Promise<unknown>>(() =>
        validationQuery ? connection.query(validationQuery) : connection.ping(),
      );
      return true;
    },
    passivate: (connection) => resetConnection(connection, checked),
    lastActiveAt: (connection) => MysqlConnection.of(connection).status.lastActiveAt,
    promiseMethods: PROMISE_METHODS,
    callbackMethods: [],
    // mysql2's types leave out close(), its other name for destroy().
    closeMethods: ['end', 'destroy', 'close', Symbol.asyncDispose] as (keyof Connection)[],
  });
}
