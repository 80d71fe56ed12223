import type { Attributes, Meter, Observable } from '@opentelemetry/api';
import type { PoolStats, ResolvedPoolConfig } from '../core/index.js';
import type { AnyPool } from '../nest/pool-locator.js';
import { type Naming, OWN_NAMING } from './naming.js';

/** One figure that is read from a pool at each collection. */
export interface Gauge {
  instrument: Observable;
  attributes(pool: AnyPool, stats: PoolStats): Attributes;
  /** Negative for a figure that the pool does not have. */
  read(stats: PoolStats, pool: AnyPool): number;
  /** For pools that share a name. */
  combine(a: number, b: number): number;
}

const add = (a: number, b: number) => a + b;

/** A keyed pool has no `maxIdle` or `minIdle`, as its idle limits are for each key. */
const limit = (option: 'maxTotal' | 'maxIdle' | 'minIdle') => (_: PoolStats, pool: AnyPool) =>
  (pool.config as Partial<ResolvedPoolConfig>)[option] ?? -1;

/** Those that the semantic conventions define. */
export function conventionalGauges(meter: Meter, { prefix, noun, poolAttribute }: Naming): Gauge[] {
  const create = (name: string, description: string, unit = `{${noun}}`) =>
    meter.createObservableUpDownCounter(`${prefix}.${name}`, { description, unit });
  const gauge = (instrument: Observable, read: Gauge['read'], state?: string): Gauge => ({
    instrument,
    read,
    combine: add,
    attributes: ({ name }) => ({
      [poolAttribute]: name,
      ...(state && { [`${prefix}.state`]: state }),
    }),
  });

  const count = create('count', `The number of ${noun}s, by state.`);
  return [
    gauge(count, (stats) => stats.numIdle, 'idle'),
    gauge(count, (stats) => stats.numActive, 'used'),
    gauge(create('limit', `The most ${noun}s allowed.`), limit('maxTotal')),
    gauge(create('idle.max', `The most idle ${noun}s kept.`), limit('maxIdle')),
    gauge(create('idle.min', `The fewest idle ${noun}s kept.`), limit('minIdle')),
    gauge(
      create('pending_requests', 'The borrowers waiting now.', '{request}'),
      (stats) => stats.numWaiters,
    ),
  ];
}

/** Those that the conventions lack. They have our own names for every kind of pool. */
export function ownGauges(meter: Meter): Gauge[] {
  const gauge = (name: string, unit: string, description: string, read: Gauge['read']): Gauge => ({
    instrument: meter.createObservableGauge(`nestjs_pool.${name}`, { description, unit }),
    read,
    combine: Math.max,
    attributes: (pool) => ({ [OWN_NAMING.poolAttribute]: pool.name }),
  });

  const percentiles = (name: string, description: string, figure: 'waitMillis' | 'holdMillis') => {
    const shared = gauge(name, 's', description, () => -1);
    return (['p50', 'p95', 'p99'] as const).map((percentile): Gauge => ({
      ...shared,
      read: ({ recent }) => recent![figure][percentile] / 1000,
      attributes: (...of) => ({
        ...shared.attributes(...of),
        'nestjs_pool.percentile': percentile,
      }),
    }));
  };

  const ofBudget = (
    name: string,
    description: string,
    figure: 'held' | 'total' | 'maxTotal' | 'reachable',
    combine: Gauge['combine'] = Math.max,
  ): Gauge => {
    const unit = figure === 'reachable' ? '' : '{permit}';
    const shared = gauge(`budget.${name}`, unit, description, ({ budget }) =>
      Number(budget?.[figure] ?? -1),
    );
    return {
      ...shared,
      combine,
      attributes: (pool, stats) => ({
        ...shared.attributes(pool, stats),
        'nestjs_pool.budget.name': stats.budget?.name,
      }),
    };
  };

  const statements = meter.createObservableCounter('nestjs_pool.statement_cache.statements', {
    description: 'Statements with parameters, by how the statement cache served them.',
    unit: '{statement}',
  });
  const ofStatementCache = (['hit', 'miss', 'resent'] as const).map((result): Gauge => ({
    instrument: statements,
    read: ({ statementCache }) => statementCache?.[`${result}Count`] ?? -1,
    combine: add,
    attributes: (pool) => ({
      [OWN_NAMING.poolAttribute]: pool.name,
      'nestjs_pool.statement_cache.result': result,
    }),
  }));

  return [
    ...ofStatementCache,
    ...percentiles(
      'recent.wait_time',
      'Waits in the last minute or so, timeouts included.',
      'waitMillis',
    ),
    ...percentiles('recent.use_time', 'Holds in the last minute or so.', 'holdMillis'),
    gauge(
      'recent.peak',
      '{object}',
      'The most lent at once in the last minute or so.',
      ({ recent }) => recent!.peakActive,
    ),
    gauge(
      'oldest_waiter.age',
      's',
      'How long the oldest waiter has waited.',
      (stats) => stats.oldestWaiterMillis / 1000,
    ),
    gauge(
      'oldest_lease.age',
      's',
      'How long the oldest lease has been held.',
      (stats) => stats.oldestLeaseMillis / 1000,
    ),
    gauge('paused', '', '1 while the pool is paused.', (_, pool) => Number(pool.paused)),
    ofBudget('held', 'The permits that this pool holds.', 'held', add),
    ofBudget('fleet', 'The permits that all members held, when last heard.', 'total'),
    ofBudget('limit', 'The cap on all members together.', 'maxTotal'),
    ofBudget(
      'reachable',
      "1 if the budget's store answered when last asked.",
      'reachable',
      Math.min,
    ),
  ];
}
