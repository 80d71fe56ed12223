import type { CancelCause } from '../interfaces/pool-events.interface.js';
import { describePool, quote } from '../utils/text.js';
import { PoolError } from './pool.error.js';

/** Which call was cancelled, and why. */
export interface Cancelled {
  readonly cause: CancelCause;
  readonly holder: string | undefined;
  /** The reason of the signal that aborted. */
  readonly reason?: unknown;
}

export const CANCEL_CAUSES: Record<CancelCause, string> = {
  client: 'its client left',
  interceptor: 'an interceptor or a subscriber stopped waiting for it',
  timeout: 'it ran past its timeoutMillis',
  signal: 'its signal aborted',
  operator: 'an operator stopped its statement',
};

/** `statement` is the one that was stopped, masked. */
export function cancelledError(
  pool: string | undefined,
  { cause, holder, reason }: Cancelled,
  statement?: string,
): PoolError {
  const call = holder === undefined ? 'a call' : `the call ${quote(String(holder))}`;
  const subject = pool === undefined ? `PoolModule: ${call}` : `${describePool(pool)}: ${call}`;
  const message = `${subject} was cancelled, because ${CANCEL_CAUSES[cause]}.`;
  const logText = statement ? `${message} It was running ${quote(statement)}.` : message;
  return new PoolError('CALL_CANCELLED', pool, message, { cause: reason, holder, logText });
}
