import { listHolders } from '../errors/describe-holders.js';
import { PoolTimeoutError, type PoolTimeoutReason } from '../errors/pool-timeout.error.js';
import { PoolError } from '../errors/pool.error.js';
import type { BudgetStatus } from '../interfaces/pool-budget.interface.js';
import { describeError, describePool, quote } from '../utils/text.js';
import type { Partition, Slots } from './slots.js';

const NAMED_IN_ERRORS = 3;

const TIMEOUT_REASONS: Record<PoolTimeoutReason, string> = {
  exhausted: 'every object was lent or not yet back',
  create: 'a create had not finished',
  validation: 'objects kept failing validation, or hung in it',
};

const REFUSALS = {
  POOL_EXHAUSTED: 'is exhausted',
  POOL_QUEUE_FULL: 'has a full queue',
  POOL_OVERLOADED: 'is overloaded, and could not have served this borrow within targetWaitMillis',
};

export type Refusal = keyof typeof REFUSALS;

interface Circumstances {
  readonly name: string;
  readonly isPaused: boolean;
  readonly budget: { status(): BudgetStatus } | undefined;
}

/** Says why a borrow failed, from the state of the pool at that moment. */
export class BorrowErrors<T extends object> {
  constructor(
    private readonly pool: Circumstances,
    private readonly slots: Slots<T>,
  ) {}

  /** `heldBack` is the waiter's group, if that is at its cap. */
  timeout(partition: Partition<T>, startedAt: number, holder?: string, heldBack?: string) {
    const { name } = this.pool;
    const obstacle = this.obstacle(partition, heldBack);
    const reason = obstacle ? 'exhausted' : this.timeoutReason(partition);
    const holders = this.longestHolders(partition);
    const cause = partition.lastFailure?.error;
    const message =
      `${describePool(name, partition.key)} timed out after ${since(startedAt)} ms: ` +
      `${obstacle ?? TIMEOUT_REASONS[reason]} ${this.counts(partition)}.${listHolders(holders)}` +
      describeCause(cause);
    return new PoolTimeoutError(name, message, reason, holders, { cause, holder });
  }

  createFailed(partition: Partition<T>, cause: unknown, startedAt: number, holder?: string) {
    const { name } = this.pool;
    const message =
      `${describePool(name, partition.key)} could not make a working object after ` +
      `${since(startedAt)} ms ${this.counts(partition)}: ${describeError(cause)}.`;
    return new PoolError('POOL_CREATE_FAILED', name, message, { cause, holder });
  }

  refusal(partition: Partition<T>, code: Refusal, holder?: string, heldBack?: string) {
    const { name } = this.pool;
    const obstacle = this.obstacle(partition, heldBack);
    const cause = partition.lastFailure?.error;
    const message =
      `${describePool(name, partition.key)} ${REFUSALS[code]}${obstacle ? `: ${obstacle}` : ''} ` +
      `${this.counts(partition)}.${listHolders(this.longestHolders(partition))}` +
      describeCause(cause);
    return new PoolError(code, name, message, { cause, holder });
  }

  closed(holder?: string): PoolError {
    const { name } = this.pool;
    return new PoolError('POOL_CLOSED', name, `${describePool(name)} is closed.`, { holder });
  }

  /** What stands in the way, other than the pool's own size. */
  private obstacle(partition: Partition<T>, heldBack: string | undefined): string | undefined {
    const { isPaused, budget } = this.pool;
    if (isPaused) return 'it is paused';
    if (heldBack) return `the group ${quote(heldBack)} already held maxPerGroup objects`;
    if (!budget || !this.slots.lacksPermit || partition.incoming > 0) return undefined;
    const { name, reachable, error, total, maxTotal, members } = budget.status();
    if (!reachable) {
      return `the budget ${quote(name)} could not be reached for a permit${error ? `: ${quote(error)}` : ''}`;
    }
    if (total < maxTotal)
      return `the budget ${quote(name)} had not yet granted a permit, with ${total} of ${maxTotal} in use`;
    const holders = members.map(({ id, held }) => `${quote(id)} holds ${held}`).join(', ');
    return `the fleet is full, with ${total} of the ${maxTotal} permits of ${quote(name)} in use: ${holders}`;
  }

  private timeoutReason(partition: Partition<T>): PoolTimeoutReason {
    const failedHook = partition.lastFailure?.hook;
    if (partition.activating.size > 0) return 'validation';
    if (partition.creating.size + partition.adding > 0) return 'create';
    if (partition.idle.size > 0 || (failedHook && failedHook !== 'create')) return 'validation';
    // Only a back-off leaves a waiter without a create while there is room.
    if (this.slots.hasRoom(partition) && partition.counters.numActive === 0) return 'create';
    // Most of the slots in the way may hold hooks that earlier borrowers gave up on.
    const { counters, unclaimed } = partition.size >= partition.maxTotal ? partition : this.slots;
    if (!unclaimed.first || unclaimed.size < counters.numActive) return 'exhausted';
    return unclaimed.first.value.state === 'preparing' ? 'validation' : 'create';
  }

  private counts({ key, counters, idle, waiters, maxTotal }: Partition<T>): string {
    const own = `${counters.numActive} active, ${idle.size} idle, ${waiters.size} waiting, limit ${maxTotal}`;
    const total = `; ${this.slots.size} objects of all keys, limit ${this.slots.maxTotal}`;
    return `(${own}${key === undefined ? '' : total})`;
  }

  /** A key below its own cap is held up by the holders of every key. */
  private longestHolders(partition: Partition<T>) {
    const now = performance.now();
    const isOwnCap = partition.size >= partition.maxTotal;
    const limit = Math.min(NAMED_IN_ERRORS, isOwnCap ? partition.counters.numActive : Infinity);
    return this.slots.lent
      .toArray(limit, (slot) => !isOwnCap || slot.partition === partition)
      .map(({ lease }) => lease!.describe(now));
  }
}

const since = (startedAt: number) => Math.round(performance.now() - startedAt);

const describeCause = (cause: unknown) =>
  cause === undefined ? '' : ` Last factory error: ${describeError(cause)}.`;
