export type { ConfigByKey, SqlFactoryOptions } from '../sql/sql-factory-options.interface.js';
export { asPgPool } from './as-pg-pool.js';
export { postgresFactory } from './postgres.factory.js';
export { transaction } from './transaction.js';
export type { DropInOptions } from '../sql/drop-in-options.js';
export { createPgDriver, createPgPool, type PgPoolOptions } from './create-pg-pool.js';
export type { PostgresFactoryOptions } from './postgres.factory.js';
export type { SessionSettings } from './session-settings.js';
export type { SessionOptions } from './with-sessions.js';
