import { availableParallelism } from 'node:os';
import { pathToFileURL } from 'node:url';
import type { PooledObjectFactory } from '../../core/interfaces/pooled-object-factory.interface.js';
import { abortable } from '../../core/utils/abortable.js';
import { readWorkerOptions } from './read-worker-options.js';
import { WorkerThread } from './worker-thread.js';
import type { PooledWorker, WorkerFactoryOptions } from './worker.interface.js';

/**
 * Pools worker threads that each load one module, ESM or CommonJS. The pooled object has the
 * module's exported functions as async methods. By default there is one thread for each core.
 *
 * @param module The module's path or `file:` URL. A relative path starts at the working directory.
 * @example
 * workerFactory<typeof import('./tasks.js')>(new URL('./tasks.js', import.meta.url));
 */
export function workerFactory<M = Record<string, (...args: unknown[]) => unknown>>(
  module: string | URL,
  options: WorkerFactoryOptions = {},
): PooledObjectFactory<PooledWorker<M>> {
  const moduleUrl = toModuleUrl(module);
  const settings = readWorkerOptions(options);
  // Kept apart from the pooled objects, so that no export's name can clash with one of ours.
  const threads = new WeakMap<object, WorkerThread>();

  return {
    defaults: { maxTotal: availableParallelism() },
    promiseMethods: () => true,
    callbackMethods: [],

    async create({ signal, invalidate }) {
      const thread = new WorkerThread(moduleUrl, settings, invalidate);
      const stop = () => thread.terminate('not started');
      try {
        const names = await abortable(signal, thread.loaded, stop);
        const worker = toMethods(thread, names, moduleUrl) as PooledWorker<M>;
        threads.set(worker, thread);
        return worker;
      } catch (error) {
        await stop();
        throw error;
      }
    },

    validate: (worker) => threads.get(worker)!.call() as Promise<boolean>,
    activate: (worker) => threads.get(worker)!.activate(),
    // The next borrower must not wait behind a call that the last one left running.
    passivate: (worker) => threads.get(worker)!.passivate(),
    destroy: (worker, reason) => threads.get(worker)!.terminate(reason),
  };
}

function toModuleUrl(module: string | URL): URL {
  if (module instanceof URL) return module;
  const text = typeof module === 'string' ? module.trim() : '';
  if (!text) throw new TypeError('workerFactory needs the path or the file: URL of a module.');
  return /^file:/i.test(text) ? new URL(text) : pathToFileURL(text);
}

function toMethods(thread: WorkerThread, names: string[], moduleUrl: URL): object {
  if (names.length === 0) throw new Error(`${moduleUrl.href} exports no function.`);
  if (names.includes('then')) {
    throw new Error(`${moduleUrl.href} exports "then", which would pass for a promise. Rename it.`);
  }
  return Object.fromEntries(
    names.map((name) => [name, (...args: unknown[]) => thread.call(name, args)]),
  );
}
