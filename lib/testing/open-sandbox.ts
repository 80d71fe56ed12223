import { readSettings, throwingFaults } from '../core/config/read-settings.js';
import { anything } from '../core/config/value-types.js';
import { PoolConfigError } from '../core/index.js';
import { describeValue } from '../core/utils/text.js';
import type { SqlPool } from '../sql/drop-in/drop-in-options.js';
import { Sandboxes } from '../sql/sandbox/sandboxes.js';

export interface SandboxOptions {
  /** The key to cover, in a keyed pool. Its other keys work as usual. */
  key?: string;
}

export interface Sandbox {
  /**
   * Stops the work that is still under way, and rolls everything back. Rejects with `SANDBOX_ENDED` if
   * the connection was lost during the test. It may be called again.
   */
  close(this: void): Promise<void>;
}

const OPTIONS = new Map([['key', anything]]);

/**
 * Until `close()`, everyone who uses `pool` shares one connection in one transaction, which is then
 * rolled back. Their own transactions become savepoints.
 */
export async function openSandbox(pool: SqlPool, options?: SandboxOptions): Promise<Sandbox> {
  if (!(pool as Partial<SqlPool> | undefined)?.internals) {
    throw new PoolConfigError(undefined, [
      `openSandbox() was given ${describeValue(pool)}, but needs the pool itself, as from getPoolToken()`,
    ]);
  }
  const { factory, isKeyed } = pool.internals;
  const key = throwingFaults(pool.name, (faults) => {
    const given = (readSettings(OPTIONS, options, faults) as SandboxOptions).key;
    if (!factory.sandbox)
      faults.push(
        'openSandbox() needs a pool whose factory is postgresFactory() or mysqlFactory()',
      );
    if (given !== undefined && !isKeyed)
      faults.push('openSandbox() gives a key, but the pool is not keyed');
    return given;
  });
  const run = await Sandboxes.of(pool).open(isKeyed ? pool.checkKey(key) : undefined);
  return { close: () => run.close() };
}
