import { PoolError, type PoolErrorCode } from '../core/index.js';
import { describeParty, describePlace, type Party, type Place } from './branch-queue.js';

/** What an error says of the transaction that it is about. */
interface Subject {
  readonly party: Party;
  readonly place: Place | undefined;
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

export const OVERLAPPED =
  'was rolled back. Two transactions overlapped on one connection, and the outer one ended first. ' +
  'Await the inner one, or use createPgPool(), which gives each a connection of its own';

export const RETURNED_STREAM =
  'was rolled back, because its work returned a stream that is still open, and it cannot commit ' +
  'until that has been read. Read or pipe the stream inside the transaction';

export const neverEnded = (symptom: string): string =>
  `was rolled back, because its work returned an observable or a generator that ${symptom}. To ` +
  'stream, use @UsePooled(). To give it more time, raise maxWaitMillis on the call';

export function transactionError(
  { party, place }: Subject,
  problem: string,
  cause?: unknown,
  code: PoolErrorCode = 'TRANSACTION_ABORTED',
): PoolError {
  const start = place ? `${describePlace(place)}: the` : 'The';
  const owner = party.holder === undefined ? '' : ` of ${describeParty(party)}`;
  const message = `${start} transaction${owner} ${problem}.`;
  return new PoolError(code, place?.pool.name, message, { cause });
}

export function unknownOutcomeError(subject: Subject, cause: unknown): PoolError {
  const problem =
    'lost its connection during COMMIT, so its outcome is unknown: it may have been committed. ' +
    'Check before you run it again';
  return transactionError(subject, problem, cause, 'TRANSACTION_OUTCOME_UNKNOWN');
}
