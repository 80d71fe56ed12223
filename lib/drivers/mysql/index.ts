export type {
  ConfigByKey,
  SqlFactoryOptions,
} from '../../sql/factory/sql-factory-options.interface.js';
export type { MysqlConfig, MysqlFactoryOptions } from './mysql-factory-options.interface.js';
export { mysqlFactory } from './mysql.factory.js';
export { transaction } from './transaction.js';
export type { DropInOptions, SqlPool } from '../../sql/drop-in/drop-in-options.js';
export { createMysqlDriver, createMysqlPool } from './create-mysql-pool.js';
export { createMariadbPool } from './create-mariadb-pool.js';
export { createSequelizeHooks } from './sequelize-hooks.js';
export type { SequelizeHooks } from '../../orms/sequelize/sequelize.interface.js';
