export { workerFactory } from './worker.factory.js';
export type { PooledWorker, WorkerFactoryOptions } from './worker.interface.js';
