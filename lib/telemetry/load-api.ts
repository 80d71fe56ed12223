export type OpenTelemetry = typeof import('@opentelemetry/api');

const NOT_FOUND_CODES: unknown[] = ['ERR_MODULE_NOT_FOUND', 'MODULE_NOT_FOUND'];

/** A static import of a missing optional peer would fail before this could say what to install. */
export async function loadApi(): Promise<OpenTelemetry> {
  try {
    return await import('@opentelemetry/api');
  } catch (cause) {
    if (!NOT_FOUND_CODES.includes((cause as NodeJS.ErrnoException).code)) throw cause;
    throw new Error(
      'nestjs-pool/otel needs the "@opentelemetry/api" package. Install it with: npm install @opentelemetry/api',
      { cause },
    );
  }
}
