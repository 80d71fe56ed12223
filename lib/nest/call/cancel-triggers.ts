import type { Cancellation } from '../../context/cancellation.js';
import { readSettings, throwingFaults } from '../../core/config/read-settings.js';
import { abortSignal, millis, type ValueType } from '../../core/config/value-types.js';
import type { CancelCause } from '../../core/index.js';
import { AbortWatch } from '../../core/utils/abort-watch.js';
import { startTimer } from '../../core/utils/detached.js';

/** What cancels a call, with the options parsed. */
export interface CancelTriggers {
  /** -1 for no limit. */
  readonly timeoutMillis?: number | undefined;
  readonly signal?: AbortSignal | undefined;
  /** Whether the end of its request does. */
  readonly followsRequest?: boolean | undefined;
}

interface TriggeringRequest {
  readonly isCutShort: boolean;
  readonly response: { readonly isAbandoned: boolean } | undefined;
  whenOver(listener: () => void): () => void;
}

interface TriggeredCall {
  readonly holder: string;
  readonly request: TriggeringRequest | undefined;
}

/** How a call ended: `'left'` if its subscriber stopped waiting. */
export type CallEnding = 'returned' | 'failed' | 'left';

export const timeLimit = millis(1, 'no limit');

export const METHOD_TRIGGERS = new Map<string, ValueType>([['timeoutMillis', timeLimit]]);
export const BLOCK_TRIGGERS = new Map([...METHOD_TRIGGERS, ['signal', abortSignal]]);

export function readTriggers(types: Map<string, ValueType>, options: unknown): CancelTriggers {
  const settings = throwingFaults(undefined, (faults) => readSettings(types, options, faults));
  return { ...settings, followsRequest: true };
}

/** Adds the time limits of a call's transactions to its triggers. The shortest one holds. */
export function withTimeLimits(
  triggers: CancelTriggers | undefined,
  uses: readonly { timeoutMillis?: number | undefined }[],
): CancelTriggers | undefined {
  const limits = [triggers, ...uses].map((each) => each?.timeoutMillis ?? -1).filter((n) => n > 0);
  return limits.length > 0 ? { ...triggers, timeoutMillis: Math.min(...limits) } : triggers;
}

/** One signal, such as the app's own for its shutdown, may serve thousands of calls. */
const signals = new AbortWatch<(reason: unknown) => void>({
  withdraw: (listeners, reason) => listeners.forEach((listener) => listener(reason)),
});

/**
 * Cancels at the first of the triggers. `owesAnswer` tells whether the request still needs the call's
 * result. Returns what to call when the call is over.
 */
export function armTriggers(
  cancellation: Cancellation,
  { timeoutMillis = -1, signal, followsRequest }: CancelTriggers,
  { holder, request }: TriggeredCall,
  owesAnswer: () => boolean,
): (ending: CallEnding) => void {
  const cancel = (cause: CancelCause, reason?: unknown) =>
    cancellation.cancel({ cause, holder, reason });
  const onAbort = (reason: unknown) => cancel('signal', reason);
  const onRequestOver = () => {
    // An interceptor may answer in the handler's place, as a timeout with a fallback does.
    if (request!.isCutShort || owesAnswer())
      cancel(request!.response?.isAbandoned ? 'client' : 'interceptor');
  };

  if (signal?.aborted) onAbort(signal.reason);
  else if (signal) signals.add(signal, onAbort);
  const leaveRequest = followsRequest ? request?.whenOver(onRequestOver) : undefined;
  let isOver = false;
  const onTimeout = () => {
    if (!isOver || cancellation.hasWork) cancel('timeout');
    if (isOver) disarm();
  };
  const timer = timeoutMillis < 0 ? undefined : startTimer(onTimeout, timeoutMillis, true);
  const disarm = () => {
    if (signal) signals.delete(signal, onAbort);
    clearTimeout(timer);
    cancellation.end();
  };

  return (ending) => {
    isOver = true;
    // Nest may hear first that the client has left, and end the call by unsubscribing.
    if (followsRequest && request?.response?.isAbandoned) cancel('client');
    if (followsRequest && ending === 'left') cancel('interceptor');
    leaveRequest?.();
    // `Promise.all` rejects while its other branches run on, and the time limit was for them too.
    if (timer && ending === 'failed' && cancellation.hasWork && !cancellation.isCancelled)
      timer.unref();
    else disarm();
  };
}
