import { PoolError } from '../../core/index.js';

/** What a result that works on after its method needs of the call. */
export interface HeldCall {
  readonly poolName: string | undefined;
  /** Keeps the holds after the method has returned. `stop` must lead to `end()`. */
  holdUntilEnded(stop: (error?: unknown) => void): void;
  /** Has `close` called once the outermost call has failed, or it and its request are both over. */
  whenNeglected(close: () => void): void;
  /** Has the result stopped if a transaction that the call has joined rolls back. */
  stopOnRollback(): void;
  /** A streamed chunk counts as use of the object. */
  touch(): void;
  /** Says that nobody wants the result. A method that has started is left to finish. */
  cancel(reason: unknown): void;
  /** Says that the result's subscriber left before anything was emitted. */
  unsubscribed(): void;
  /** Tells `invalidateOn`, and any transaction that the call has joined, of its work's error. */
  onError(error: unknown): void;
  /** Resolves when the leases that this call was the last to hold are back in their pools. */
  end(): Promise<unknown>;
  ended(): Promise<void>;
  /** Ends a call whose work threw, and then rejects. */
  fail(error: unknown): Promise<never>;
  /** Ends a call whose stream was dropped half read, which leaves its objects in an unknown state. */
  discard(): void;
}

/** What a call can do with its result. */
interface Control {
  isUnread(): boolean;
  /** Must lead to the call's end. With an `error`, a reader must not take that for the result's. */
  stop(error?: unknown): void;
}

/** Keeps each control alive for as long as its result. Nested calls may return the same stream. */
const controls = new WeakMap<object, Control[]>();
const dropped = new FinalizationRegistry<HeldCall>((call) => call.discard());

function neglectedError({ poolName }: HeldCall): PoolError {
  return new PoolError(
    'LEASE_ENDED',
    poolName,
    'This result was closed, since nobody had begun to read it when its caller failed or its request ' +
      'ended. To read it later, get it from a call with @UsePooled({ isolated: true }).',
  );
}

/**
 * Keeps the call's holds for a result that is yet to be read. The call refers to it weakly, so that a
 * result that its caller drops is collected, which ends the call.
 */
export function holdUntilRead(call: HeldCall, result: object, control: Control): void {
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
export function holdUntilEnded(call: HeldCall, stop: Control['stop']): void {
  dropped.unregister(call);
  call.holdUntilEnded(stop);
}
