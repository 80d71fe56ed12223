import type { PoolStats } from '../../core/index.js';
import { quote } from '../../core/utils/text.js';
import { Load } from '../advice/load.js';
import type { PoolWatch } from '../watch/pool-watch.js';
import { duration, nameHolder, plural } from '../wording.js';
import { backendTrouble, servesOtherKeys } from './backend-trouble.js';
import { replicaTrouble } from './replica-report.js';
import type { Trouble } from './trouble.interface.js';

const LONG_WAIT_MILLIS = 1000;

/** What is wrong with a pool now, worst first. */
export function findTroubles(watch: PoolWatch, stats: PoolStats): Trouble[] {
  if (watch.pool.internals.isClosed) {
    return [
      { kind: 'closed', isDown: true, title: 'is closed', detail: 'It refuses every borrow.' },
    ];
  }
  return [backendTrouble, paused, queue, failures, budget, replicaTrouble]
    .flatMap((check) => check(watch, stats) ?? [])
    .sort((a, b) => Number(b.isDown) - Number(a.isDown));
}

function paused({ pool }: PoolWatch, { numWaiters }: PoolStats): Trouble | undefined {
  if (!pool.paused) return undefined;
  const detail = `It lends nothing until it is resumed, and has ${plural(numWaiters, 'borrower')} waiting.`;
  return { kind: 'paused', isDown: false, title: 'is paused', detail };
}

function queue(watch: PoolWatch, stats: PoolStats): Trouble | undefined {
  const { pool, history, backend } = watch;
  const { numWaiters, oldestWaiterMillis } = stats;
  const isStuck =
    backend.verdict === 'POOL_EXHAUSTED' &&
    !servesOtherKeys(watch) &&
    (numWaiters > 0 || pool.internals.isSaturated(backend.probedKey));
  // A wait that hovers about the threshold must not make the page jump every second.
  const longest = Math.max(
    oldestWaiterMillis,
    new Load(history.samples.slice(-10)).max('oldestWaiterMillis'),
  );
  if (pool.paused || (!isStuck && (numWaiters === 0 || longest < LONG_WAIT_MILLIS)))
    return undefined;
  const oldest = pool.internals.leases()[0]?.describe(performance.now());
  return {
    kind: 'queue',
    isDown: isStuck,
    title: isStuck ? 'is stuck' : 'keeps borrowers waiting',
    detail:
      (numWaiters > 0
        ? `It has ${plural(numWaiters, 'borrower')} waiting, the first for ${duration(oldestWaiterMillis)}. `
        : 'Its last borrowers were turned away. ') +
      (oldest
        ? `The oldest lease is that of ${nameHolder(oldest.holder)}, held for ${duration(oldest.heldMillis)}.`
        : 'Nothing is lent.'),
  };
}

function failures({ history }: PoolWatch): Trouble | undefined {
  const since = performance.now() - 60_000;
  const load = new Load(history.samples.filter(({ at }) => at > since));
  const failed = load.sum('failed') + load.sum('failedByBackend');
  if (!failed) return undefined;
  const detail = `${plural(failed, 'borrow')} timed out or ${failed === 1 ? 'was' : 'were'} refused in the last minute.`;
  return { kind: 'failures', isDown: false, title: 'has turned borrowers away', detail };
}

function budget(_watch: PoolWatch, stats: PoolStats): Trouble | undefined {
  if (!stats.budget || stats.budget.reachable) return undefined;
  const { name, error } = stats.budget;
  return {
    kind: 'budget',
    isDown: false,
    title: `cannot reach the budget ${quote(name)}`,
    detail: `It gets no new permits until the store answers${error ? `: ${quote(error)}` : ''}.`,
  };
}
