import { PoolError, type PoolErrorCode } from '../core/index.js';
import { type Caller, describeCaller, describePoolKey, type PoolKey } from '../context/caller.js';

/** What an error says of the transaction that it is about. */
interface Subject {
  readonly caller: Caller;
  readonly poolKey: PoolKey | undefined;
}

export const ENDED_EARLY =
  'ended before its work did, so the work was not atomic. The causes are a COMMIT or ROLLBACK sent ' +
  'inside it and, on MySQL, a deadlock error that was caught or a statement that commits implicitly';

export const ERROR_WAS_CAUGHT =
  'was not committed. PostgreSQL rolled the transaction back, because a statement in it failed and ' +
  'its error was caught. To carry on after an error, run that statement in a nested transaction';

export const JOINED_CALL_FAILED =
  'was rolled back, because a call that had joined it failed and its error was caught. To carry on ' +
  "after such an error, give that call { propagation: 'nested' }";

export const HAS_FAILED =
  'has failed, so this work, which belongs to it, was not sent: it would have been committed on ' +
  "its own. To run it regardless, use { propagation: 'requiresNew' } or @UsePooled({ isolated: " +
  'true }), or start it from outside the transaction';

export const UNDID_OTHERS =
  'was rolled back, because a ROLLBACK TO SAVEPOINT in it also undid statements that were sent on ' +
  "other clients. To undo only a part, run that part with { propagation: 'nested' }";

export const OTHER_SESSION =
  'has other session settings than this work wants, so the work cannot join it. To run it ' +
  "apart, use { propagation: 'requiresNew' } or @UsePooled({ isolated: true })";

export const cannotJoin = (problem: string): string =>
  `${problem}. To run apart from it, use { propagation: 'requiresNew' }`;

export const outlastedBy = (participant: Caller, millis: number): string =>
  `was rolled back, after its commit had waited ${millis} ms for ${describeCaller(participant)}, ` +
  'which had joined it. Await that call and read or close what it returns, or start it from ' +
  'afterCommit()';

export const RETURNED_STREAM =
  'was rolled back, because its work returned a stream that is still open, and it cannot commit ' +
  'until that has been read. Read or pipe the stream inside the transaction';

export const neverEnded = (symptom: string): string =>
  `was rolled back, because its work returned an observable or a generator that ${symptom}. To ` +
  'stream, use @UsePooled(). To give it more time, raise maxWaitMillis on the call';

export function transactionError(
  { caller, poolKey }: Subject,
  problem: string,
  cause?: unknown,
  code: PoolErrorCode = 'TRANSACTION_ABORTED',
): PoolError {
  const start = poolKey ? `${describePoolKey(poolKey)}: the` : 'The';
  const owner = caller.holder === undefined ? '' : ` of ${describeCaller(caller)}`;
  const message = `${start} transaction${owner} ${problem}.`;
  return new PoolError(code, poolKey?.pool.name, message, { cause });
}

export function unknownOutcomeError(subject: Subject, cause: unknown): PoolError {
  const problem =
    'lost its connection during COMMIT, so its outcome is unknown: it may have been committed. ' +
    'Check before you run it again';
  return transactionError(subject, problem, cause, 'TRANSACTION_OUTCOME_UNKNOWN');
}
