import { Logger } from '@nestjs/common';
import type { AbandonedConfig, LogWriter } from '../core/index.js';
import { describeError, describePool } from '../core/utils/text.js';
import { ThrottledLog } from '../core/utils/throttled-log.js';
import type { AnyPool } from '../scope/pool-locator.js';

export const logger = new Logger('PoolModule');

export const nestLogWriter: LogWriter = { write: (text) => logger.warn(text.trimEnd()) };

/** No caller hears of a hook that fails in the background, or of a listener that throws. */
export function logBackgroundErrors(pool: AnyPool): void {
  const log = new ThrottledLog((text) => logger.warn(text));
  pool.on('factoryError', ({ key, hook, error }) =>
    log.write(() => `${describePool(pool.name, key)}: ${hook} failed: ${describeError(error)}`),
  );
  pool.on('listenerError', ({ event, error }) =>
    log.write(
      () => `${describePool(pool.name)}: a ${event} listener failed: ${describeError(error)}`,
    ),
  );
}

/** No fault, since a deployment may well have switched reclaiming off and left its timeout. */
export function warnIfNothingIsReclaimed(
  pool: AnyPool,
  own: AbandonedConfig | null | undefined,
): void {
  const { removeAbandonedOnBorrow, removeAbandonedOnMaintenance } = pool.internals.abandonedConfig;
  if (!own?.removeAbandonedTimeout || removeAbandonedOnBorrow || removeAbandonedOnMaintenance)
    return;
  logger.warn(
    `${describePool(pool.name)} has a removeAbandonedTimeout, but reclaims nothing without ` +
      'removeAbandonedOnBorrow or removeAbandonedOnMaintenance.',
  );
}
