import type { AnyPool } from '../core/base-generic-object-pool.js';
import { AbortWatch } from '../core/utils/abort-watch.js';
import type { Cancellation } from './cancellation.js';

/** One lease may serve any number of cancellable calls. */
const leaseSignals = new AbortWatch<AbortController>({
  withdraw: (controllers, reason) => controllers.forEach((each) => each.abort(reason)),
});
const made = new WeakMap<Cancellation, Map<object | undefined, AbortSignal>>();

/** A signal that aborts when the call is cancelled, or when `ofLease` does. */
export function signalOf(
  cancellation: Cancellation,
  pool: AnyPool | undefined,
  ofLease: AbortSignal | undefined,
): AbortSignal {
  const signals = made.get(cancellation) ?? new Map<object | undefined, AbortSignal>();
  const known = signals.get(ofLease ?? pool);
  if (known) return known;
  const controller = new AbortController();
  made.set(cancellation, signals.set(ofLease ?? pool, controller.signal));

  const abort = () => controller.abort(cancellation.errorFor(pool));
  if (cancellation.isCancelled) abort();
  else if (ofLease?.aborted) controller.abort(ofLease.reason);
  else {
    const link = cancellation.onCancel(abort);
    if (ofLease) leaseSignals.add(ofLease, controller);
    cancellation.whenEnded(() => {
      link.leave();
      if (ofLease) leaseSignals.delete(ofLease, controller);
    });
  }
  return controller.signal;
}
