const FRAMES = 24;

/** A captured stack. V8 formats it only if it is read. */
export class CallSite {
  private readonly trace: { stack?: string } = {};

  constructor() {
    const limit = Error.stackTraceLimit;
    // The default ten frames can all belong to this package and to Nest.
    Error.stackTraceLimit = Math.max(limit, FRAMES);
    Error.captureStackTrace(this.trace, CallSite);
    Error.stackTraceLimit = limit;
  }

  get stack(): string {
    return String(this.trace.stack).split('\n').slice(1).join('\n');
  }
}
