import { AsyncLocalStorage } from 'node:async_hooks';
import { handleBehind } from '../../core/handle/lease-handle.js';

interface Attempt {
  isRunning: boolean;
  /** The lease on which it failed. */
  failedOn?: object;
  readonly outer: Attempt | undefined;
}

const attempts = new AsyncLocalStorage<Attempt>();

function refuseStragglers(lease: object): void {
  for (let attempt = attempts.getStore(); attempt; attempt = attempt.outer) {
    if (attempt.failedOn !== lease) continue;
    throw new Error(
      'This statement was not sent: the transaction that it belongs to has failed, so it would have ' +
        'been committed on its own.',
    );
  }
}

/**
 * Runs a transaction's work. If that fails, what it left running loses the use of the handle, as the
 * other branches of a `Promise.all()` would otherwise write on after the rollback.
 */
export async function fenced<R>(db: object, work: () => R | PromiseLike<R>): Promise<R> {
  const outer = attempts.getStore();
  const attempt: Attempt = { isRunning: true, outer: outer?.isRunning ? outer : undefined };
  try {
    return await attempts.run(attempt, work);
  } catch (error) {
    const handle = handleBehind(db);
    attempt.failedOn = handle;
    if (handle) handle.beforeCall = () => refuseStragglers(handle);
    throw error;
  } finally {
    attempt.isRunning = false;
  }
}
