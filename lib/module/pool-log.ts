import { describeError, describePool } from '../core/utils/text.js';
import { type StructuredLogWriter, WRITE_ENTRY } from '../core/utils/write-log.js';
import type { AnyPool } from '../nest/pool-locator.js';
import { PoolLogger, writeLog } from '../nest/pool-logger.js';

const HOOK_CODES = {
  create: 'CREATE_FAILED',
  destroy: 'DESTROY_FAILED',
  validate: 'VALIDATE_FAILED',
  activate: 'ACTIVATE_FAILED',
  passivate: 'PASSIVATE_FAILED',
} as Record<string, string | undefined>;

/** The pool has throttled these already. */
export const nestLogWriter: StructuredLogWriter = {
  write: (text) => writeLog('warn', { pool: undefined, code: 'LEASE_REPORT' }, text.trimEnd()),
  [WRITE_ENTRY]: (text, fields) => writeLog('warn', fields, text),
};

/** No caller hears of a hook that fails in the background, or of a listener that throws. */
export function logBackgroundErrors(pool: AnyPool): void {
  const log = new PoolLogger();
  const { name } = pool;
  pool.on('factoryError', ({ key, hook, error }) =>
    log.warn(
      { pool: name, code: HOOK_CODES[hook] ?? 'HOOK_FAILED', key },
      () => `${describePool(name, key)}: ${hook} failed: ${describeError(error)}`,
    ),
  );
  pool.on('listenerError', ({ event, error }) =>
    log.warn(
      { pool: name, code: 'LISTENER_FAILED' },
      () => `${describePool(name)}: a ${event} listener failed: ${describeError(error)}`,
    ),
  );
}
