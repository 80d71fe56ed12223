import type { Meter } from '@opentelemetry/api';
import type { BaseGenericObjectPool } from '../core/index.js';
import { describeValue } from '../core/utils/text.js';
import type { AnyPool } from '../nest/pool-locator.js';
import { DataSource } from '../sql/data-source.js';
import { conventionalGauges, ownGauges } from './gauges.js';
import { loadApi } from './load-api.js';
import { DATABASE_NAMING, type Naming, OWN_NAMING } from './naming.js';
import { PoolGauges } from './pool-gauges.js';
import { countCancels, countFailures, countRejections, recordTimes } from './record-events.js';
import { observeReplicas } from './replica-metrics.js';
import { traceWaits } from './trace-waits.js';

const SCOPE = 'nestjs-pool';

const instrumented = new WeakSet<AnyPool>();
const gaugesByMeter = new WeakMap<Meter, Map<Naming | 'own', PoolGauges>>();

/**
 * Reports a pool to the global OpenTelemetry providers until it closes. Start the SDK first.
 * A second call for the same pool does nothing. In a Nest app, import `PoolTelemetryModule`.
 */
export async function instrumentPool<T extends object>(
  target: BaseGenericObjectPool<T, unknown>,
): Promise<void> {
  if (!target?.internals) {
    throw new TypeError(`instrumentPool() needs a pool, but got ${describeValue(target)}.`);
  }
  const pool = target as unknown as AnyPool;
  const api = await loadApi();
  if (instrumented.has(pool)) return;
  instrumented.add(pool);

  traceWaits(pool, api.trace.getTracer(SCOPE), api);
  const meter = api.metrics.getMeter(SCOPE);
  // With no SDK nothing is collected, so the gauges would never let go of the pool.
  if (meter === api.createNoopMeter()) return;
  const naming = pool.internals.factory.database ? DATABASE_NAMING : OWN_NAMING;
  gaugesFor(meter, naming).add(pool);
  gaugesFor(meter, 'own').add(pool);
  recordTimes(pool, meter, naming);
  countFailures(pool, meter, naming);
  countRejections(pool, meter);
  countCancels(pool, meter);
  const router = DataSource.find(pool)?.router;
  if (router) observeReplicas(pool, router, meter);
}

function gaugesFor(meter: Meter, kind: Naming | 'own'): PoolGauges {
  const byKind = gaugesByMeter.get(meter) ?? new Map<Naming | 'own', PoolGauges>();
  const gauges =
    byKind.get(kind) ??
    new PoolGauges(meter, kind === 'own' ? ownGauges(meter) : conventionalGauges(meter, kind));
  gaugesByMeter.set(meter, byKind.set(kind, gauges));
  return gauges;
}
