export type { PoolAdminOptions } from './pool-admin-options.interface.js';
export * from './pool-admin.module.js';
