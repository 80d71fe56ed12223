export type {
  ConfigByKey,
  SqlFactoryOptions,
} from '../../sql/factory/sql-factory-options.interface.js';
export { asPgPool } from './as-pg-pool.js';
export { postgresFactory } from './postgres.factory.js';
export { transaction } from './transaction.js';
export type { DropInOptions, SqlPool } from '../../sql/drop-in/drop-in-options.js';
export { createPgDriver, createPgPool, type PgPoolOptions } from './create-pg-pool.js';
export type { PostgresConfig, PostgresFactoryOptions } from './postgres.factory.js';
export type { SessionSettings } from './session-settings.js';
export type { StatementCacheOptions } from './statement-cache/cache-policy.js';
export type { SessionOptions } from './with-sessions.js';
export { createSequelizeHooks } from './sequelize-hooks.js';
export type { SequelizeHooks } from '../../orms/sequelize/sequelize.interface.js';
