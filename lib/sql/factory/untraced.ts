interface TraceContext {
  setValue(key: symbol, value: unknown): TraceContext;
}

interface ContextManager {
  active(): TraceContext;
  with<Result>(context: TraceContext, work: () => Result): Result;
}

/** Where the copies of `@opentelemetry/api` in a process meet, so that none has to be loaded here. */
const API = Symbol.for('opentelemetry.js.api.1');
const SUPPRESS_TRACING = Symbol.for('OpenTelemetry SDK Context Key SUPPRESS_TRACING');

/** Runs the pool's own work on a connection, which has no caller and would start a trace each time. */
export function untraced<Result>(work: () => Result): Result {
  const manager = (globalThis as { [API]?: { context?: ContextManager } })[API]?.context;
  return manager ? manager.with(manager.active().setValue(SUPPRESS_TRACING, true), work) : work();
}
