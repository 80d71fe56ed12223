import { PoolError } from '../../core/index.js';

/** A constraint, a conflict, a failed transaction, a lock, a cancel, bad syntax, or a `RAISE`. */
const ABOUT_THE_STATEMENT = /^(?:23|40|25P02|55P03|57014|42601|P0)/;
const BAD_VALUE = '22';

/**
 * Whether a new connection might not fail so. `pg.Pool` drops its connection after any error in
 * `query()`, and apps recover by that from stale statements, stray settings and timeouts.
 */
export function spoilsConnection(error: unknown, config: unknown): boolean {
  if (error instanceof PoolError) return false;
  const { severity, code = '' } = Object(error) as { severity?: string; code?: string };
  if (severity === undefined) return true;
  // A named statement reads its values by the types that their columns had when it was prepared.
  if (code.startsWith(BAD_VALUE)) return !!(config as { name?: unknown }).name;
  return !ABOUT_THE_STATEMENT.test(code);
}
