import type { BatchObservableResult, Meter } from '@opentelemetry/api';
import type { AnyPool } from '../nest/pool-locator.js';
import type { ReplicaRouter } from '../sql/replicas/replica-router.js';
import { OWN_NAMING } from './naming.js';

/** Reads the router's state and counts at each collection, until its pool has closed. */
export function observeReplicas(pool: AnyPool, router: ReplicaRouter, meter: Meter): void {
  const lag = meter.createObservableGauge('nestjs_pool.replica.lag', {
    description: 'How far a replica is behind the primary, or -1 if that is not known.',
    unit: 's',
  });
  const ready = meter.createObservableGauge('nestjs_pool.replica.ready', {
    description: '1 while a replica gets reads.',
  });
  const reads = meter.createObservableCounter('nestjs_pool.replica.reads', {
    description: 'Borrows that were routed to a replica.',
    unit: '{request}',
  });
  const fallbacks = meter.createObservableCounter('nestjs_pool.replica.fallbacks', {
    description: 'Reads that were meant for a replica and served by the primary, by reason.',
    unit: '{request}',
  });
  const instruments = [lag, ready, reads, fallbacks];
  const ofPool = { [OWN_NAMING.poolAttribute]: pool.name };

  function collect(result: BatchObservableResult): void {
    const { isClosed } = pool.internals;
    const { pools, fallbackCountByReason } = router.status();
    for (const [name, { state, lagMillis, readCount }] of Object.entries(pools)) {
      const attributes = { ...ofPool, 'nestjs_pool.replica.name': name };
      result.observe(lag, isClosed || lagMillis === undefined ? -1 : lagMillis / 1000, attributes);
      result.observe(ready, Number(!isClosed && state === 'ready'), attributes);
      result.observe(reads, readCount, attributes);
    }
    for (const [reason, count] of Object.entries(fallbackCountByReason))
      result.observe(fallbacks, count, { ...ofPool, 'nestjs_pool.fallback.reason': reason });
    if (isClosed) meter.removeBatchObservableCallback(collect, instruments);
  }

  meter.addBatchObservableCallback(collect, instruments);
}
