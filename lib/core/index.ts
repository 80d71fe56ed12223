export { BaseGenericObjectPool } from './base-generic-object-pool.js';
export { AbandonedConfig, type LogWriter } from './config/abandoned.config.js';
export { BaseObjectPoolConfig } from './config/base-object-pool.config.js';
export * from './config/eviction-policy.js';
export * from './config/generic-keyed-object-pool.config.js';
export * from './config/generic-object-pool.config.js';
export type {
  ResolvedKeyedPoolConfig,
  ResolvedPoolConfig,
} from './config/resolved-config.interface.js';
export type { Count, Duration, Flag } from './config/value-types.js';
export * from './errors/pool-config.error.js';
export * from './errors/pool-timeout.error.js';
export * from './errors/pool.error.js';
export * from './generic-keyed-object-pool.js';
export * from './generic-object-pool.js';
export { unwrap } from './handle/lease-handle.js';
export type * from './interfaces/lease.interface.js';
export type * from './interfaces/pool-budget.interface.js';
export type * from './interfaces/pool-events.interface.js';
export type * from './interfaces/pool-options.interface.js';
export type * from './interfaces/pool-stats.interface.js';
export type * from './interfaces/pooled-object-factory.interface.js';
