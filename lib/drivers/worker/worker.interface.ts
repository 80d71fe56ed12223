import type { WorkerOptions } from 'node:worker_threads';

/** A thread that has loaded module `M`. Each function that `M` exports is an async method. */
export type PooledWorker<M> = {
  readonly [K in keyof M as M[K] extends (...args: never) => unknown ? K : never]: M[K] extends (
    ...args: infer Args
  ) => infer Result
    ? (...args: Args) => Promise<Awaited<Result>>
    : never;
};

/** The options of Node's `Worker` that make sense for every thread of a pool. */
export type WorkerFactoryOptions = Omit<
  WorkerOptions,
  'eval' | 'transferList' | 'stdin' | 'stdout' | 'stderr'
>;
