import { PoolError } from '../../core/index.js';
import type { PooledCall } from '../call/pooled-call.js';

/** What a call can do with its result. */
interface Control {
  isUnread(): boolean;
  /** Must lead to the call's end. With an `error`, a reader must not take that for the result's. */
  stop(error?: unknown): void;
}

/** Keeps each control alive for as long as its result. Nested calls may return the same stream. */
const controls = new WeakMap<object, Control[]>();
const dropped = new FinalizationRegistry<PooledCall>((call) => call.discard());

function neglectedError({ claims }: PooledCall): PoolError {
  return new PoolError(
    'LEASE_ENDED',
    claims[0]?.pool.name,
    'This result was closed, since nobody had begun to read it when its caller failed or its request ' +
      'ended. To read it later, get it from a call with @UsePooled({ isolated: true }).',
  );
}

/**
 * Keeps the call's holds for a result that is yet to be read. The call refers to it weakly, so that a
 * result that its caller drops is collected, which ends the call.
 */
export function holdUntilRead(call: PooledCall, result: object, control: Control): void {
  const reference = new WeakRef(control);
  controls.set(result, [...(controls.get(result) ?? []), control]);
  dropped.register(result, call, call);
  // The registry holds the call, whose request may lead back to the result and so keep all three.
  void call.ended().then(() => dropped.unregister(call));
  call.holdUntilEnded((error) => reference.deref()?.stop(error));
  call.whenNeglected(() => {
    if (reference.deref()?.isUnread()) reference.deref()!.stop(neglectedError(call));
  });
}

/** Keeps the call's holds for work that goes on even if the result is dropped. */
export function holdUntilEnded(call: PooledCall, stop: Control['stop']): void {
  dropped.unregister(call);
  call.holdUntilEnded(stop);
}
