import { describePool } from '../utils/text.js';
import { PoolError } from './pool.error.js';

/** Settings that cannot work. The message lists every fault. */
export class PoolConfigError extends PoolError {
  override readonly name = 'PoolConfigError';

  constructor(
    pool: string | undefined,
    readonly faults: readonly string[],
  ) {
    const subject = pool === undefined ? 'PoolModule' : describePool(pool);
    super(
      'POOL_CONFIG_INVALID',
      pool,
      [`${subject} has invalid settings:`, ...faults].join('\n - '),
    );
  }
}
