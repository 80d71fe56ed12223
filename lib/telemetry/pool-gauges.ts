import type { BatchObservableResult, Meter, Observable } from '@opentelemetry/api';
import type { ResolvedPoolConfig } from '../core/index.js';
import type { AnyPool } from '../scope/pool-locator.js';
import type { Naming } from './naming.js';

interface Gauge {
  instrument: Observable;
  state?: 'idle' | 'used';
  /** Negative for a limit that is not set. */
  read(pool: AnyPool): number;
}

const stats = (pool: AnyPool) => pool.internals.stats();

/** A keyed pool has no `maxIdle` or `minIdle`, as its idle limits are for each key. */
const limit = (option: 'maxTotal' | 'maxIdle' | 'minIdle') => (pool: AnyPool) =>
  (pool.config as Partial<ResolvedPoolConfig>)[option] ?? -1;

const isFinished = (pool: AnyPool) => pool.internals.isClosed && stats(pool).numActive === 0;

/** Reads the state of every pool of one kind at each collection. A tally of events could drift. */
export class PoolGauges {
  private readonly pools = new Set<AnyPool>();
  private readonly gauges: Gauge[];

  constructor(
    meter: Meter,
    private readonly naming: Naming,
  ) {
    const { prefix, noun } = naming;
    const create = (name: string, description: string, unit = `{${noun}}`) =>
      meter.createObservableUpDownCounter(`${prefix}.${name}`, { description, unit });
    const count = create('count', `The number of ${noun}s, by state.`);
    this.gauges = [
      { instrument: count, state: 'idle', read: (pool) => stats(pool).numIdle },
      { instrument: count, state: 'used', read: (pool) => stats(pool).numActive },
      { instrument: create('limit', `The most ${noun}s allowed.`), read: limit('maxTotal') },
      { instrument: create('idle.max', `The most idle ${noun}s kept.`), read: limit('maxIdle') },
      { instrument: create('idle.min', `The fewest idle ${noun}s kept.`), read: limit('minIdle') },
      {
        instrument: create('pending_requests', 'The borrowers waiting now.', '{request}'),
        read: (pool) => stats(pool).numWaiters,
      },
    ];
    meter.addBatchObservableCallback(
      (result) => this.collect(result),
      this.gauges.map(({ instrument }) => instrument),
    );
  }

  add(pool: AnyPool): void {
    this.pools.add(pool);
  }

  private collect(result: BatchObservableResult): void {
    const { prefix, poolAttribute } = this.naming;
    for (const gauge of this.gauges) {
      const state = gauge.state && { [`${prefix}.state`]: gauge.state };
      for (const [name, total] of this.totalsByName(gauge)) {
        result.observe(gauge.instrument, total, { [poolAttribute]: name, ...state });
      }
    }
    for (const pool of this.pools) if (isFinished(pool)) this.pools.delete(pool);
  }

  /** Pools that share a name add up, as their counters do. */
  private totalsByName(gauge: Gauge): Map<string, number> {
    const totals = new Map<string, number>();
    for (const pool of this.pools) {
      const value = gauge.read(pool);
      if (value < 0) continue;
      // The SDK repeats a series' last value for ever, so a closed pool signs off with zeros.
      totals.set(pool.name, (totals.get(pool.name) ?? 0) + (isFinished(pool) ? 0 : value));
    }
    return totals;
  }
}
