import type { PoolStats } from '../../core/index.js';
import { describeError, quote } from '../../core/utils/text.js';
import { Load } from '../advice/load.js';
import type { PoolWatch } from '../watch/pool-watch.js';
import { duration, nameHolder, plural } from '../wording.js';

const SILENT_MILLIS = 3000;
const LONG_WAIT_MILLIS = 1000;
const NAMED_KEYS = 3;

export interface Trouble {
  kind: 'closed' | 'backend' | 'paused' | 'queue' | 'failures' | 'budget';
  /** The pool cannot serve. */
  isDown: boolean;
  title: string;
  detail: string;
}

/** What is wrong with a pool now, worst first. */
export function findTroubles(watch: PoolWatch, stats: PoolStats): Trouble[] {
  if (watch.pool.internals.isClosed) {
    return [
      { kind: 'closed', isDown: true, title: 'is closed', detail: 'It refuses every borrow.' },
    ];
  }
  return [backend, paused, queue, failures, budget]
    .flatMap((check) => check(watch, stats) ?? [])
    .sort((a, b) => Number(b.isDown) - Number(a.isDown));
}

function backend({ pool, backend: watch }: PoolWatch, stats: PoolStats): Trouble | undefined {
  const kind = 'backend';
  const { recentFailures, verdict, silentMillis, probedKey } = watch;
  const probeFailed = verdict === 'POOL_CREATE_FAILED';
  if (probeFailed || recentFailures.length > 0) {
    const cause = pool.internals.lastFailure(probedKey);
    const error =
      recentFailures[0]?.error ?? (cause ? describeError(cause) : 'its backend does not answer');
    const hasObjects = stats.numActive + stats.numIdle > 0;
    const isDown = pool.internals.isKeyed ? !hasObjects : probeFailed || !hasObjects;
    const keys = recentFailures.flatMap(({ key }) => (key === undefined ? [] : quote(key)));
    const more = keys.length > NAMED_KEYS ? ' and other keys' : '';
    const where = keys.length > 0 ? ` for ${keys.slice(0, NAMED_KEYS).join(', ')}${more}` : '';
    return isDown
      ? { kind, isDown, title: 'is down', detail: `It cannot make objects${where}: ${error}.` }
      : {
          kind,
          isDown,
          title: `has failed to make objects${where}`,
          detail: `The last error was ${error}.`,
        };
  }
  if (silentMillis >= SILENT_MILLIS) {
    const detail = `Making or validating an object has taken ${duration(silentMillis)} so far.`;
    return { kind, isDown: true, title: 'gets no answer from its backend', detail };
  }
  if (verdict && verdict !== 'POOL_EXHAUSTED') {
    return { kind, isDown: true, title: 'is down', detail: `Its health check says ${verdict}.` };
  }
  return undefined;
}

function paused({ pool }: PoolWatch, { numWaiters }: PoolStats): Trouble | undefined {
  if (!pool.paused) return undefined;
  const detail = `It lends nothing until it is resumed, and has ${plural(numWaiters, 'borrower')} waiting.`;
  return { kind: 'paused', isDown: false, title: 'is paused', detail };
}

function queue(
  { pool, history, backend: watch }: PoolWatch,
  stats: PoolStats,
): Trouble | undefined {
  const { numWaiters, oldestWaiterMillis } = stats;
  const isStuck =
    watch.verdict === 'POOL_EXHAUSTED' && (numWaiters > 0 || pool.internals.isSaturated());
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
  const failed = new Load(history.samples.filter(({ at }) => at > since)).sum('failed');
  if (!failed) return undefined;
  const detail = `${plural(failed, 'borrow')} timed out or ${failed === 1 ? 'was' : 'were'} refused in the last minute.`;
  return { kind: 'failures', isDown: false, title: 'has turned borrowers away', detail };
}

function budget(_watch: PoolWatch, stats: PoolStats): Trouble | undefined {
  if (!stats.budget || stats.budget.reachable) return undefined;
  return {
    kind: 'budget',
    isDown: false,
    title: `cannot reach the budget ${quote(stats.budget.name)}`,
    detail: 'It gets no new permits until the store answers again.',
  };
}
