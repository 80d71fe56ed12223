import { afterEach, beforeEach, jest } from '@jest/globals';
import { context, metrics, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import { GenericObjectPool } from 'nestjs-pool/core';
import { instrumentPool } from 'nestjs-pool/otel';

class PullReader extends MetricReader {
  protected async onForceFlush() {}
  protected async onShutdown() {}
}

let reader: PullReader;
let exporter: InMemorySpanExporter;
const pools: { close(options: object): Promise<void> }[] = [];

beforeEach(() => {
  reader = new PullReader();
  exporter = new InMemorySpanExporter();
  const spanProcessors = [new SimpleSpanProcessor(exporter)];
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
  trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors }));
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
});

afterEach(async () => {
  jest.useRealTimers();
  await Promise.all(pools.splice(0).map((pool) => pool.close({ timeoutMillis: 0 })));
  for (const api of [metrics, trace, context]) api.disable();
});

export const spans = () => exporter.getFinishedSpans();

export async function collect() {
  const { resourceMetrics, errors } = await reader.collect();
  if (errors.length > 0) throw errors[0];
  return resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
}

/** Each series under its name and its attributes' values, as in `nestjs_pool.object.count a idle`. */
export async function series(): Promise<Record<string, any>> {
  return Object.fromEntries(
    (await collect()).flatMap(({ descriptor, dataPoints }) =>
      dataPoints.map(({ attributes, value }) => [
        [descriptor.name, ...Object.values(attributes)].join(' '),
        value,
      ]),
    ),
  );
}

export async function instrumented<Pool extends Parameters<typeof instrumentPool<any>>[0]>(
  pool: Pool,
) {
  pools.push(pool);
  await instrumentPool(pool);
  return pool;
}

/** An instrumented pool named `a`. */
export function poolOf(config = {}, factory = {}, abandoned = {}) {
  const context = { name: 'a', defaults: { abandoned: { logWriter: { write() {} } } } };
  return instrumented(
    new GenericObjectPool({ create: () => ({}), ...factory }, config, abandoned, context),
  );
}
