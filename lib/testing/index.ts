export * from './assert-no-leases.js';
export * from './override-pool-factory.js';
export * from './with-pooled.js';
