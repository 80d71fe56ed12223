export type { ConfigByKey, SqlFactoryOptions } from '../sql/sql-factory-options.interface.js';
export { asPgPool } from './as-pg-pool.js';
export { postgresFactory } from './postgres.factory.js';
export { transaction } from './transaction.js';
