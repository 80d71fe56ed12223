import type { Attributes, BatchObservableResult, Meter } from '@opentelemetry/api';
import type { PoolStats } from '../core/index.js';
import type { AnyPool } from '../nest/pool-locator.js';
import type { Gauge } from './gauges.js';

interface Reading {
  pool: AnyPool;
  stats: PoolStats;
  isFinished: boolean;
}

/** Reads the state of its pools at each collection. A tally of events could drift. */
export class PoolGauges {
  /** Each pool, with the gauges that it has had a value for. */
  private readonly pools = new Map<AnyPool, Set<Gauge>>();

  constructor(
    meter: Meter,
    private readonly gauges: Gauge[],
  ) {
    meter.addBatchObservableCallback(
      (result) => this.collect(result),
      gauges.map(({ instrument }) => instrument),
    );
  }

  add(pool: AnyPool): void {
    this.pools.set(pool, new Set());
  }

  private collect(result: BatchObservableResult): void {
    const readings = [...this.pools.keys()].map((pool): Reading => {
      const stats = pool.internals.stats();
      return { pool, stats, isFinished: pool.internals.isClosed && stats.numActive === 0 };
    });
    for (const gauge of this.gauges) {
      for (const { value, attributes } of this.seriesOf(gauge, readings)) {
        result.observe(gauge.instrument, value, attributes);
      }
    }
    for (const { pool, isFinished } of readings) if (isFinished) this.pools.delete(pool);
  }

  /**
   * The SDK can repeat a series' last value for ever. So a closed pool signs off with zeros, and a
   * limit that `reconfigure()` has lifted goes on as -1.
   */
  private seriesOf(gauge: Gauge, readings: Reading[]) {
    const series = new Map<string, { value: number; attributes: Attributes }>();
    for (const { pool, stats, isFinished } of readings) {
      const reported = this.pools.get(pool)!;
      const read = gauge.read(stats, pool);
      if (read < 0 && !reported.has(gauge)) continue;
      reported.add(gauge);

      const attributes = gauge.attributes(pool, stats);
      const id = JSON.stringify(attributes);
      const own = isFinished ? 0 : read;
      const other = series.get(id)?.value;
      const value =
        other === undefined ? own : Math.min(own, other) < 0 ? -1 : gauge.combine(own, other);
      series.set(id, { value, attributes });
    }
    return series.values();
  }
}
