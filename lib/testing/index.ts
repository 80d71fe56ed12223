export * from './assert-no-leases.js';
export * from './open-sandbox.js';
export * from './override-pool-factory.js';
export * from './with-pooled.js';
