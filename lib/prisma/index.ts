export { poolExtension, type PoolExtension } from './pool.extension.js';
