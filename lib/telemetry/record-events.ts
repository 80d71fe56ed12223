import type { Meter } from '@opentelemetry/api';
import { CANCEL_CAUSES } from '../core/errors/cancelled-error.js';
import type { PoolErrorCode } from '../core/index.js';
import type { AnyPool } from '../nest/pool-locator.js';
import { type Naming, OWN_NAMING } from './naming.js';

/** The conventions advise none for pools. These are those of `db.client.operation.duration`, and 30. */
const BUCKET_SECONDS = [0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 30];

/** The codes of borrows that are refused without timing out. */
const REJECTION_CODES: PoolErrorCode[] = [
  'POOL_EXHAUSTED',
  'POOL_QUEUE_FULL',
  'POOL_OVERLOADED',
  'POOL_CREATE_FAILED',
  'POOL_CLOSED',
];

export function recordTimes(pool: AnyPool, meter: Meter, naming: Naming): void {
  const attributes = { [naming.poolAttribute]: pool.name };
  const histogram = (name: string, description: string) => {
    const instrument = meter.createHistogram(`${naming.prefix}.${name}`, {
      description,
      unit: 's',
      advice: { explicitBucketBoundaries: BUCKET_SECONDS },
    });
    return (millis: number) => instrument.record(millis / 1000, attributes);
  };

  const created = histogram('create_time', `The time to make a new ${naming.noun}.`);
  const waited = histogram('wait_time', 'The time from asking to getting.');
  const used = histogram('use_time', 'The time from getting to returning.');
  pool
    .on('create', ({ createMillis }) => created(createMillis))
    .on('borrow', ({ waitMillis }) => waited(waitMillis))
    .on('return', ({ heldMillis }) => used(heldMillis));
}

export function countFailures(pool: AnyPool, meter: Meter, naming: Naming): void {
  const counter = ({ prefix, poolAttribute }: Naming, name: string, unit: string, text: string) => {
    const instrument = meter.createCounter(`${prefix}.${name}`, { description: text, unit });
    return (count: number) => instrument.add(count, { [poolAttribute]: pool.name });
  };

  const timedOut = counter(naming, 'timeouts', '{timeout}', 'Borrows that timed out.');
  // The conventions have neither of these, and their namespace is not ours to add to.
  const abandoned = counter(OWN_NAMING, 'abandoned', '{object}', 'Objects reclaimed as leaks.');
  const failed = counter(OWN_NAMING, 'create_failures', '{failure}', 'Creates that failed.');

  // Even at zero: a series that first appears at 1 shows no increase to alert on.
  const soFar = pool.internals.stats();
  timedOut(soFar.timedOutCount);
  abandoned(soFar.abandonedCount);
  failed(soFar.createFailedCount);
  pool
    .on('timeout', () => timedOut(1))
    .on('abandoned', () => abandoned(1))
    .on('factoryError', ({ hook }) => hook === 'create' && failed(1));
}

export function countRejections(pool: AnyPool, meter: Meter): void {
  const instrument = meter.createCounter(`${OWN_NAMING.prefix}.rejections`, {
    description: 'Borrows that were refused without timing out.',
    unit: '{rejection}',
  });
  const add = (count: number, code: PoolErrorCode) =>
    instrument.add(count, { [OWN_NAMING.poolAttribute]: pool.name, 'error.type': code });

  const soFar = pool.internals.stats().rejectedCountByCode;
  for (const code of REJECTION_CODES) add(soFar[code] ?? 0, code);
  pool.on('reject', ({ error }) => add(1, error.code));
}

export function countCancels(pool: AnyPool, meter: Meter): void {
  const instrument = meter.createCounter('nestjs_pool.call.cancellations', {
    description: 'Cancelled calls that had work on the pool stopped or refused.',
    unit: '{call}',
  });
  const add = (count: number, cause: string) =>
    instrument.add(count, {
      [OWN_NAMING.poolAttribute]: pool.name,
      'nestjs_pool.cancel.cause': cause,
    });

  if (pool.internals.factory.dialect) for (const cause of Object.keys(CANCEL_CAUSES)) add(0, cause);
  pool.on('cancel', ({ cause }) => add(1, cause));
}
