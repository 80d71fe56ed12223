import { PoolTimeoutError, type PoolTimeoutReason } from '../errors/pool-timeout.error.js';
import { PoolError } from '../errors/pool.error.js';
import { listHolders } from '../errors/describe-holders.js';
import { describeError, describePool } from '../utils/text.js';
import type { Partition } from './partition.js';
import type { PoolEngine } from './pool-engine.js';

const TIMEOUT_REASONS: Record<PoolTimeoutReason, string> = {
  exhausted: 'every object was lent or not yet back',
  create: 'a create had not finished',
  validation: 'objects kept failing validation, or hung in it',
};

function describeCounts<T extends object>({ inventory }: PoolEngine<T>, partition: Partition<T>) {
  const { numActive, numWaiters } = partition.counters;
  const own = `${numActive} active, ${partition.idle.size} idle, ${numWaiters} waiting, limit ${partition.maxTotal}`;
  const total = `; ${inventory.size} objects of all keys, limit ${inventory.maxTotal}`;
  return `(${own}${partition.key === undefined ? '' : total})`;
}

/** A key below its own cap is held up by the holders of every key. */
function longestHolders<T extends object>({ holders }: PoolEngine<T>, partition: Partition<T>) {
  return holders.longest(partition.size >= partition.maxTotal ? partition : undefined);
}

function timeoutReason<T extends object>(
  engine: PoolEngine<T>,
  partition: Partition<T>,
): PoolTimeoutReason {
  const failedHook = partition.lastFailure?.hook;
  if (partition.activating.size > 0) return 'validation';
  if (partition.creating.size + partition.adding > 0) return 'create';
  if (partition.idle.size > 0 || (failedHook && failedHook !== 'create')) return 'validation';
  // Most of the slots in the way may hold hooks that earlier borrowers gave up on.
  const { lent, writtenOff } = partition.size >= partition.maxTotal ? partition : engine.inventory;
  if (!writtenOff.first || writtenOff.size < lent.size) return 'exhausted';
  return writtenOff.first.value.state === 'creating' ? 'create' : 'validation';
}

export function timeoutError<T extends object>(
  engine: PoolEngine<T>,
  partition: Partition<T>,
  startedAt: number,
) {
  const reason = timeoutReason(engine, partition);
  const holders = longestHolders(engine, partition);
  const cause = partition.lastFailure?.error;
  const message =
    `${describePool(engine.name, partition.key)} timed out after ${Math.round(performance.now() - startedAt)} ms: ` +
    `${TIMEOUT_REASONS[reason]} ${describeCounts(engine, partition)}.${listHolders(holders)}` +
    (cause === undefined ? '' : ` Last factory error: ${describeError(cause)}.`);
  return new PoolTimeoutError(engine.name, message, reason, holders, { cause });
}

export function createFailedError<T extends object>(
  engine: PoolEngine<T>,
  partition: Partition<T>,
  cause: unknown,
  startedAt: number,
) {
  const message =
    `${describePool(engine.name, partition.key)} could not make a working object after ` +
    `${Math.round(performance.now() - startedAt)} ms ${describeCounts(engine, partition)}: ${describeError(cause)}.`;
  return new PoolError('POOL_CREATE_FAILED', engine.name, message, { cause });
}

export function fullError<T extends object>(
  engine: PoolEngine<T>,
  partition: Partition<T>,
  code: 'POOL_EXHAUSTED' | 'POOL_QUEUE_FULL',
) {
  const problem = code === 'POOL_EXHAUSTED' ? 'is exhausted' : 'has a full queue';
  const message =
    `${describePool(engine.name, partition.key)} ${problem} ${describeCounts(engine, partition)}.` +
    listHolders(longestHolders(engine, partition));
  return new PoolError(code, engine.name, message);
}

export function closedError({ name }: { name: string }): PoolError {
  return new PoolError('POOL_CLOSED', name, `${describePool(name)} is closed.`);
}
