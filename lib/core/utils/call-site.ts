/** The default ten frames can all belong to this package, to an ORM and to Nest. */
const CAPTURED_FRAMES = 50;

const HAS_POSITION = /:\d+:\d+\)?$/;
const IN_PACKAGE = /[\\/]node_modules[\\/]/;
const IN_FRAMEWORK =
  /[( ]node:|node_modules[\\/](nestjs-pool|@nestjs|rxjs|express|router|@?fastify|find-my-way)[\\/]/;
const THIS_FILE =
  /(?:\(|at )(?:file:\/\/)?((?:(?! \().)*[\\/])core[\\/]utils[\\/]call-site\.[jt]s:/;

let ownFolder: string | null | undefined;

/**
 * A linked or workspace copy of this package is not under `node_modules`. In a bundle without a
 * source map it has no folder, and its frames cannot be told from the app's.
 */
function isInThisPackage(frame: string): boolean {
  if (ownFolder === undefined) ownFolder = THIS_FILE.exec(String(new Error().stack))?.[1] ?? null;
  return ownFolder !== null && frame.includes(ownFolder);
}

/** A captured stack. V8 formats it only if it is read. */
export class CallSite {
  private readonly trace: { stack?: string } = {};

  constructor() {
    const limit = Error.stackTraceLimit;
    Error.stackTraceLimit = Math.max(limit, CAPTURED_FRAMES);
    Error.captureStackTrace(this.trace, CallSite);
    Error.stackTraceLimit = limit;
  }

  /**
   * The app's own frames, or failing those the frames of the package that called, such as an ORM.
   * It is empty for a route, which borrows before any of its code runs.
   */
  get stack(): string {
    const callers = String(this.trace.stack)
      .split('\n')
      .filter((frame) => HAS_POSITION.test(frame))
      .filter((frame) => !IN_FRAMEWORK.test(frame) && !isInThisPackage(frame));
    const own = callers.filter((frame) => !IN_PACKAGE.test(frame));
    return (own.length > 0 ? own : callers).join('\n');
  }
}
