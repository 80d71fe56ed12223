import { listHolders } from '../errors/describe-holders.js';
import { PoolTimeoutError, type PoolTimeoutReason } from '../errors/pool-timeout.error.js';
import { PoolError } from '../errors/pool.error.js';
import { describeError, describePool, quote } from '../utils/text.js';
import type { BorrowTerms } from './borrow-terms.js';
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

export type Refusal = keyof typeof REFUSALS | 'POOL_TIMEOUT';

interface Circumstances {
  readonly name: string;
  readonly isPaused: boolean;
  readonly groups: { hasRoom(group: string | undefined): boolean };
  readonly budget: { describeLack(): string | undefined } | undefined;
}

/** Says why a borrow failed, from the state of the pool at that moment. */
export class BorrowErrors<T extends object> {
  constructor(
    private readonly pool: Circumstances,
    private readonly slots: Slots<T>,
  ) {}

  refusal(code: Refusal, partition: Partition<T>, terms: BorrowTerms, startedAt: number) {
    const { name } = this.pool;
    const obstacle = this.obstacle(partition, terms);
    // Refusals come by the thousand under overload, and masking a statement takes time.
    const holders = this.longestHolders(partition, code === 'POOL_TIMEOUT');
    const cause = partition.lastFailure?.error;
    const reason = obstacle ? 'exhausted' : this.timeoutReason(partition);
    const [what, why] =
      code === 'POOL_TIMEOUT'
        ? [`timed out ${after(startedAt)}`, obstacle ?? TIMEOUT_REASONS[reason]]
        : [REFUSALS[code], obstacle];
    const compose = (withSql: boolean) =>
      `${describePool(name, partition.key)} ${what}${why ? `: ${why}` : ''} ` +
      `${this.counts(partition)}.${listHolders(holders, withSql)}` +
      (cause === undefined ? '' : ` Last factory error: ${describeError(cause)}.`);
    const message = compose(false);
    const options = { cause, holder: terms.holder };
    if (code !== 'POOL_TIMEOUT') return new PoolError(code, name, message, options);
    const logText = compose(true);
    return new PoolTimeoutError(name, message, reason, holders, { ...options, logText });
  }

  createFailed(partition: Partition<T>, cause: unknown, startedAt: number, holder?: string) {
    const { name } = this.pool;
    const message =
      `${describePool(name, partition.key)} could not make a working object ` +
      `${after(startedAt)} ${this.counts(partition)}: ${describeError(cause)}.`;
    return new PoolError('POOL_CREATE_FAILED', name, message, { cause, holder });
  }

  closed(holder?: string): PoolError {
    const { name } = this.pool;
    return new PoolError('POOL_CLOSED', name, `${describePool(name)} is closed.`, { holder });
  }

  /** What stands in the way, other than the pool's own size. */
  private obstacle(partition: Partition<T>, { group }: BorrowTerms): string | undefined {
    const { isPaused, groups, budget } = this.pool;
    if (isPaused) return 'it is paused';
    if (!groups.hasRoom(group))
      return `the group ${quote(group!)} already held maxPerGroup objects`;
    return partition.incoming > 0 ? undefined : budget?.describeLack();
  }

  private timeoutReason(partition: Partition<T>): PoolTimeoutReason {
    const failedHook = partition.lastFailure?.hook;
    if (partition.activating.size > 0) return 'validation';
    if (partition.creating.size + partition.adding.size > 0) return 'create';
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
  private longestHolders(partition: Partition<T>, withSql: boolean) {
    const now = performance.now();
    const isOwnCap = partition.size >= partition.maxTotal;
    const limit = Math.min(NAMED_IN_ERRORS, isOwnCap ? partition.counters.numActive : Infinity);
    return this.slots.lent
      .toArray(limit, (slot) => !isOwnCap || slot.partition === partition)
      .map(({ lease }) => lease!.describe(now, withSql));
  }
}

const after = (startedAt: number) => `after ${Math.round(performance.now() - startedAt)} ms`;
