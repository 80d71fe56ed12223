import type { LeaseHolder } from '../../core/index.js';
import { safeText } from '../../nest/pool-logger.js';
import type { Sample } from '../advice/sample.interface.js';
import { optionalText } from '../watch/leak-reports.js';
import type { PoolWatch } from '../watch/pool-watch.js';
import { adviseOn } from './pool-advice.js';
import { reportOnReplicas } from './replica-report.js';
import { findTroubles } from './troubles.js';

const SHOWN_HOLDERS = 8;
const SHOWN_LOADS = 5;

/** Named one by one, so that nothing else in a config can reach the page. */
const SHOWN_LIMITS = [
  'maxTotal',
  'maxTotalPerKey',
  'minIdle',
  'maxIdle',
  'maxWaiters',
  'maxPerGroup',
  'maxWaitMillis',
  'targetWaitMillis',
];

/** All that the page shows of a pool. Its size does not depend on how many keys or leases there are. */
export function reportOn(watch: PoolWatch, id: number) {
  const { pool, history, leaks } = watch;
  const { internals } = pool;
  const now = performance.now();
  const stats = internals.stats();
  const busiest = internals.busiest(SHOWN_LOADS);
  const config = pool.config as Record<string, unknown>;
  const { budget, ...figures } = stats;
  const troubles = findTroubles(watch, stats);
  return {
    id,
    name: safeText(pool.name),
    keyed: internals.isKeyed,
    paused: pool.paused,
    troubles,
    advice: adviseOn(watch, stats, busiest, troubles),
    limits: Object.fromEntries(
      SHOWN_LIMITS.filter((name) => name in config).map((name) => [name, config[name]]),
    ),
    stats: figures,
    history: history.samples.map((sample) => chartPoint(sample, now)),
    holders: internals
      .leases()
      .slice(0, SHOWN_HOLDERS)
      .map((lease) => describeLease(lease.describe(now))),
    keys: busiest.keys.map(withSafeName),
    groups: busiest.groups.map(withSafeName),
    budget: budget && {
      ...withSafeName(budget),
      error: optionalText(budget.error),
      members: budget.members
        .slice(0, SHOWN_LOADS)
        .map((member) => ({ id: safeText(member.id), held: member.held })),
    },
    replicas: reportOnReplicas(pool),
    leaks: leaks.recent.map(({ at, ...report }) => ({ ...report, ageMillis: now - at })),
  };
}

function withSafeName<Named extends { name: string }>(named: Named): Named {
  return { ...named, name: safeText(named.name) };
}

function describeLease({ id, holder, key, group, heldMillis, sql }: LeaseHolder) {
  return {
    id,
    holder: optionalText(holder),
    key: optionalText(key),
    group: optionalText(group),
    heldMillis,
    sql,
  };
}

/** A row, as there are hundreds: its age, active, idle, waiting and the wait. */
function chartPoint(sample: Sample, now: number): number[] {
  // Borrowers that are stuck have no finished wait to count.
  const wait = Math.max(sample.oldestWaiterMillis, sample.waitedMillis / (sample.served || 1));
  const { active, idle, waiting } = sample;
  return [Math.round(now - sample.at), active, idle, waiting, Math.round(wait * 10) / 10];
}
