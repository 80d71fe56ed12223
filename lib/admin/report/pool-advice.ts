import type { PoolStats } from '../../core/index.js';
import { quote } from '../../core/utils/text.js';
import type { AnyPool } from '../../nest/pool-locator.js';
import { type Advice, advise } from '../advice/advise.js';
import type { PoolWatch } from '../watch/pool-watch.js';
import type { Trouble } from './trouble.interface.js';

type Busiest = ReturnType<AnyPool['internals']['busiest']>;

export function adviseOn(
  { pool, history }: PoolWatch,
  stats: PoolStats,
  busiest: Busiest,
  troubles: Trouble[],
): Advice {
  return advise(history.samples, {
    isKeyed: pool.internals.isKeyed,
    isBackendDown: troubles.some(({ kind, isDown }) => kind === 'backend' && isDown),
    usualHoldMillis: stats.recent!.holdMillis.p50 || stats.meanActiveTimeMillis,
    longestHoldMillis: stats.maxActiveTimeMillis,
    otherLimit: findOtherLimit(pool, stats, busiest),
    lowerLimits: findLowerLimits(pool, stats),
  });
}

function findLowerLimits({ internals, config }: AnyPool, { budget }: PoolStats): string[] {
  const { total, key, group } = internals.capsOf(undefined);
  const { perKey = {} } = config as { perKey?: object };
  return [
    key < total && 'maxTotalPerKey',
    Object.keys(perKey).length > 0 && 'perKey',
    group < total && 'maxPerGroup',
    budget && `the budget ${quote(budget.name)}`,
  ].filter((name) => typeof name === 'string');
}

function findOtherLimit(pool: AnyPool, stats: PoolStats, busiest: Busiest): string | undefined {
  const { internals } = pool;
  if (stats.numActive >= internals.capsOf(undefined).total) return undefined;

  const key = busiest.keys.find(
    ({ name, numActive, numWaiters }) => numWaiters > 0 && numActive >= internals.capsOf(name).key,
  );
  if (key) {
    return `Too small for the key ${quote(key.name)}, which queues at its own limit of ${internals.capsOf(key.name).key}. Raise maxTotalPerKey, or that key's limit in perKey.`;
  }
  const { maxPerGroup } = pool.config as { maxPerGroup: number };
  const group = busiest.groups.find(
    ({ numActive, numWaiters }) => numWaiters > 0 && maxPerGroup > 0 && numActive >= maxPerGroup,
  );
  if (group) {
    return `The group ${quote(group.name)} queues at maxPerGroup, which is ${maxPerGroup}. The pool has room for other groups.`;
  }
  const { budget } = stats;
  if (
    budget?.reachable &&
    budget.total >= budget.maxTotal &&
    budget.held < internals.capsOf(undefined).total
  ) {
    return `The fleet holds all ${budget.maxTotal} permits of the budget ${quote(budget.name)}, so a higher maxTotal here would not help.`;
  }
  return undefined;
}
