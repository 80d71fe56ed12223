import type { LeaseHolder } from '../interfaces/pool-stats.interface.js';
import { PoolError } from './pool.error.js';

/** Every object was lent, a create had not finished, or objects were failing their checks. */
export type PoolTimeoutReason = 'exhausted' | 'create' | 'validation';

/** A borrow outlived `maxWaitMillis`. Its `cause` is the factory's last error, if there is one. */
export class PoolTimeoutError extends PoolError {
  override readonly name = 'PoolTimeoutError';

  constructor(
    pool: string,
    message: string,
    readonly reason: PoolTimeoutReason,
    /** The longest holders, longest first. */
    readonly holders: readonly LeaseHolder[],
    options?: { cause?: unknown; holder?: string; logText?: string },
  ) {
    super('POOL_TIMEOUT', pool, message, options);
  }
}
