import type { Tracer } from '@opentelemetry/api';
import { PoolError } from '../core/index.js';
import type { AnyPool } from '../nest/pool-locator.js';
import type { OpenTelemetry } from './load-api.js';
import { OWN_NAMING } from './naming.js';

/** Never the message, which names keys, hosts and other requests. */
function errorType(error: unknown): string {
  if (error instanceof PoolError) return error.code;
  const name = (error as Partial<Error> | undefined)?.name;
  return typeof name === 'string' ? name : '_OTHER';
}

/** `wait` is emitted in the borrower's context, so the span's parent is the borrower's own. */
export function traceWaits(pool: AnyPool, tracer: Tracer, { SpanStatusCode }: OpenTelemetry): void {
  pool.on('wait', async ({ holder, ended }) => {
    const span = tracer.startSpan(`pool.wait ${pool.name}`, {
      attributes: { [OWN_NAMING.poolAttribute]: pool.name, 'nestjs_pool.holder': holder },
    });
    const outcome = await ended;
    if ('error' in outcome) {
      span.setAttribute('error.type', errorType(outcome.error));
      span.setStatus({ code: SpanStatusCode.ERROR });
    }
    span.end();
  });
}
