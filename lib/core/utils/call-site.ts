const FRAMES = 24;
const FRAMEWORK_FRAME = /node_modules[\\/](nestjs-pool|@nestjs|rxjs)[\\/]|[( ]node:/;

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

  /** The app's own frames, if there are any. A route's borrow happens before its first. */
  get stack(): string {
    const frames = String(this.trace.stack).split('\n').slice(1);
    const own = frames.filter((frame) => !FRAMEWORK_FRAME.test(frame));
    return (own.length > 0 ? own : frames).join('\n');
  }
}
