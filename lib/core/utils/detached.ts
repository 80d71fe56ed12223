import { AsyncResource } from 'node:async_hooks';

// Made as the module loads, before there is any request whose context it could capture.
const rootContext = new AsyncResource('nestjs-pool');

/** Longer delays overflow Node's timers, which then fire at once. */
const MAX_TIMER_MILLIS = 2 ** 31 - 1;

/** Calls `fn` outside the caller's async context, so that what it starts pins no request. */
export function detached<Result>(fn: () => Result): Result {
  return rootContext.runInAsyncScope(fn);
}

/** A detached timer. Only one with `keepAlive` holds the process open. */
export function startTimer(fire: () => void, millis: number, keepAlive = false): NodeJS.Timeout {
  const timer = detached(() => setTimeout(fire, Math.min(Math.ceil(millis), MAX_TIMER_MILLIS)));
  return keepAlive ? timer : timer.unref();
}
