import type { PooledCall } from '../call/pooled-call.js';

type Stop = (error?: unknown) => void;

/** Keeps each `stop` alive for as long as its result. Nested calls may return the same stream. */
const stops = new WeakMap<object, Stop[]>();
const dropped = new FinalizationRegistry<PooledCall>((call) => call.discard());

/**
 * Keeps the call's holds for a result that is yet to be read. The call refers to it weakly, so that a
 * result that its caller drops is collected, which ends the call.
 */
export function lingerOn(call: PooledCall, result: object, stop: Stop): void {
  const reference = new WeakRef(stop);
  stops.set(result, [...(stops.get(result) ?? []), stop]);
  dropped.register(result, call, call);
  call.linger((error) => reference.deref()?.(error));
}

/** Keeps the call's holds for work that goes on even if the result is dropped. */
export function lingerUntilEnded(call: PooledCall, stop: Stop): void {
  dropped.unregister(call);
  call.linger(stop);
}
