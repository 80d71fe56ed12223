/**
 * Settles as `promise` does, unless `signal` aborts first: then it calls `onAbort`, which should
 * stop the work, and rejects with the signal's reason. Whatever the work does later is ignored.
 */
export function abortable<T>(
  signal: AbortSignal,
  promise: PromiseLike<T>,
  onAbort: () => unknown,
): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => {
      reject(signal.reason);
      // The caller needs the reason, and a throw from an abort listener would end the process.
      new Promise((stopped) => stopped(onAbort())).catch(() => {});
    };
    if (signal.aborted) abort();
    else signal.addEventListener('abort', abort, { once: true });

    void Promise.resolve(promise)
      .then(resolve, reject)
      .finally(() => signal.removeEventListener('abort', abort));
  });
}
