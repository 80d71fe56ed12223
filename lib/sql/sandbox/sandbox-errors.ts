import { describePoolKey, type PoolKey } from '../../context/caller.js';
import { PoolError } from '../../core/index.js';

export const ALREADY_OPEN =
  'a sandbox is already open. An earlier test did not close() its own, or two tests are running at ' +
  'once on one pool';

export const HAS_HOLDERS =
  'a sandbox cannot open while a real connection is lent, since what its holder writes would be stored.';

export const WOULD_COMMIT =
  'the sandbox refuses this statement, because the server would end the transaction that holds the ' +
  "test's writes. Run it before openSandbox()";

export const CANNOT_ANSWER =
  'the sandbox can begin or end a transaction or a savepoint only by a plain query() of one ' +
  'statement, and not by a stream, a prepared statement or a text of several';

export const WAS_CLOSED =
  "this work was still under way when its test's sandbox was closed, so it was stopped. Await it " +
  'before close()';

export const WAS_LOST =
  "the sandbox has lost its connection or its transaction, and with it the test's writes";

export const undoneBy = (other: string): string =>
  `this transaction was undone by a rollback of ${other}, with which it overlapped on the ` +
  "sandbox's one connection";

export function refusedError(poolKey: PoolKey, problem: string, cause?: unknown): PoolError {
  const message = `${describePoolKey(poolKey)}: ${problem}.`;
  return new PoolError('SANDBOX_REFUSED', poolKey.pool.name, message, { cause });
}

export function endedError(poolKey: PoolKey, problem: string, cause?: unknown): PoolError {
  const message = `${describePoolKey(poolKey)}: ${problem}.`;
  return new PoolError('SANDBOX_ENDED', poolKey.pool.name, message, { cause });
}
