import type { PoolStats } from '../../core/index.js';
import { describeError, quote } from '../../core/utils/text.js';
import { SILENT_MILLIS } from '../advice/outage.js';
import type { CreateFailure } from '../watch/backend-watch.js';
import type { PoolWatch } from '../watch/pool-watch.js';
import { ago, duration } from '../wording.js';
import type { Trouble } from './trouble.interface.js';

const NAMED_KEYS = 3;

/** Whether the pool can get working objects. Having some proves nothing: a frozen server closes none. */
export function backendTrouble(watch: PoolWatch, stats: PoolStats): Trouble | undefined {
  const outage = servesOtherKeys(watch) ? undefined : findOutage(watch, stats);
  if (outage) return { kind: 'backend', isDown: true, ...outage };

  const { recentFailures } = watch.backend;
  if (!recentFailures[0]) return undefined;
  return {
    kind: 'backend',
    isDown: false,
    title: `has failed to make objects${forKeys(recentFailures)}`,
    detail: `The last error was ${withAge(recentFailures[0])}.`,
  };
}

/** A probe speaks for one key, so a keyed pool that is still lending is not down. */
export function servesOtherKeys({ pool, history }: PoolWatch): boolean {
  return pool.internals.isKeyed && history.samples.slice(-2).some(({ served }) => served > 0);
}

function findOutage({ pool, backend }: PoolWatch, { numActive, numIdle, budget }: PoolStats) {
  const { verdict, silentMillis, probedKey, workedAt } = backend;
  const down = (detail: string) => ({ title: 'is down', detail });
  // An error from before the backend last worked is not the cause of this outage.
  const failures = backend.recentFailures.filter(({ at }) => at >= workedAt);
  const isSilent = silentMillis >= SILENT_MILLIS;
  const isEmpty = numActive + numIdle === 0;

  if (failures[0] && (verdict === 'POOL_CREATE_FAILED' || isSilent || isEmpty)) {
    return down(`It cannot make objects${forKeys(failures)}: ${withAge(failures[0])}.`);
  }
  if (verdict === 'POOL_CREATE_FAILED') {
    if (isEmpty && budget?.reachable === false && budget.held === 0) {
      return down(`It has no permit, and cannot reach the budget ${quote(budget.name)} for one.`);
    }
    const cause = pool.internals.lastFailure(probedKey);
    return down(
      `It cannot make objects: ${cause ? describeError(cause) : 'its backend does not answer'}.`,
    );
  }
  if (isSilent) {
    const detail = `Making or validating an object has taken ${duration(silentMillis)} so far.`;
    return { title: 'gets no answer from its backend', detail };
  }
  return verdict && verdict !== 'POOL_EXHAUSTED'
    ? down(`Its health check says ${verdict}.`)
    : undefined;
}

function forKeys(failures: CreateFailure[]): string {
  const keys = failures.flatMap(({ key }) => (key === undefined ? [] : quote(key)));
  const more = keys.length > NAMED_KEYS ? ' and other keys' : '';
  return keys.length > 0 ? ` for ${keys.slice(0, NAMED_KEYS).sort().join(', ')}${more}` : '';
}

const withAge = ({ error, at }: CreateFailure) => `${error}, ${ago(performance.now() - at)}`;
