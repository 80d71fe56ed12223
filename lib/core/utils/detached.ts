import { AsyncResource } from 'node:async_hooks';

const newResource = () => new AsyncResource('nestjs-pool');
// Made as the module loads, before there is any request whose context it could capture.
const rootContext = newResource();

/** Longer delays overflow Node's timers, which then fire at once. */
const MAX_TIMER_MILLIS = 2 ** 31 - 1;

/** Calls `fn` outside the caller's async context, so that what it starts pins no request. */
export function detached<Result>(fn: () => Result): Result {
  // Before Node 24 a store is kept on the running resource, so `fn` must not run on the shared one.
  return rootContext.runInAsyncScope(newResource).runInAsyncScope(fn);
}

/** A detached timer. Only one with `keepAlive` holds the process open. */
export function startTimer(fire: () => void, millis: number, keepAlive = false): NodeJS.Timeout {
  const timer = detached(() => setTimeout(fire, Math.min(Math.ceil(millis), MAX_TIMER_MILLIS)));
  return keepAlive ? timer : timer.unref();
}
