/** What a step that finished at once returns, so that it allocates nothing. */
export const DONE: Promise<void> = Promise.resolve();

export function noop(): void {}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';
}

/** Waits for every promise, and only then throws the first failure. */
export async function allFinished(promises: Promise<unknown>[]): Promise<void> {
  for (const result of await Promise.allSettled(promises)) {
    if (result.status === 'rejected') throw result.reason;
  }
}
