export * from './instrument-pool.js';
export * from './pool-telemetry.module.js';
