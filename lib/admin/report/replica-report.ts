import { quote } from '../../core/utils/text.js';
import type { AnyPool } from '../../nest/pool-locator.js';
import { safeText } from '../../nest/pool-logger.js';
import { DataSource } from '../../sql/data-source.js';
import { UNMEASURED } from '../../sql/replicas/replica.js';
import type { PoolWatch } from '../watch/pool-watch.js';
import type { Trouble } from './trouble.interface.js';

export function reportOnReplicas(pool: AnyPool) {
  const status = DataSource.find(pool)?.router?.status();
  if (!status) return undefined;
  const pools = Object.entries(status.pools).map(([name, own]) => ({
    name: safeText(name),
    ...own,
  }));
  return { ...status, pools };
}

/** The primary serves in their place, so the pool is not down. */
export function replicaTrouble({ pool }: PoolWatch): Trouble | undefined {
  const { pools = [] } = reportOnReplicas(pool) ?? {};
  // A keyed pool's replicas are measured only while some key reads from them.
  const unused = pools.filter(({ reason }) => reason && reason !== UNMEASURED.reason);
  if (unused.length === 0) return undefined;
  return {
    kind: 'replicas',
    isDown: false,
    title: unused.length < pools.length ? 'cannot use every replica' : 'cannot use any replica',
    detail: unused.map(({ name, reason }) => `${quote(name)}: ${reason}.`).join(' '),
  };
}
