import { startTimer } from '../../core/utils/detached.js';
import { type RequestObserver, TrackedRequest } from './tracked-request.js';

const MAX_READ_AHEAD_BYTES = 64 * 2 ** 20;
/** What undici gives its own timeouts. */
const DEFAULT_TIMEOUT_MILLIS = 300_000;

/**
 * The unfinished requests of one connection. A response that nobody reads yet would block those
 * behind it for ever, as undici stops its timeouts during a pause, so it is read into memory.
 */
export class RequestQueue implements RequestObserver {
  /** The socket is still open after an upgrade, but no longer the Client's. */
  hasUpgraded = false;

  private readonly requests = new Set<TrackedRequest>();
  /** The one whose response is arriving. */
  private current: TrackedRequest | undefined = undefined;
  private readAheadBytes = 0;
  /** Runs while others wait for the current response. */
  private queueTimer: NodeJS.Timeout | undefined = undefined;
  /** Runs while they wait and it is paused too. */
  private pauseTimer: NodeJS.Timeout | undefined = undefined;

  constructor(
    private readonly queueTimeout = DEFAULT_TIMEOUT_MILLIS,
    private readonly bodyTimeout = DEFAULT_TIMEOUT_MILLIS,
  ) {}

  get size(): number {
    return this.requests.size;
  }

  /** Whether a request has reached the socket, and is not answered in full. */
  get isSending(): boolean {
    return [...this.requests].some((request) => request.hasStarted);
  }

  /** `send` gets the handler to give to the Client. */
  add<Result>(handler: object, send: (handler: object) => Result): Result {
    const request = new TrackedRequest(handler, this);
    this.requests.add(request);
    try {
      return send(request.handler);
    } catch (error) {
      this.requests.delete(request);
      throw error;
    } finally {
      this.updateTimer();
      // Later, since this may be a callback of the parser, which cannot be entered twice.
      if (this.isBlocking) queueMicrotask(() => this.isBlocking && this.current!.resume!());
    }
  }

  onResponse(request: TrackedRequest): void {
    this.current = request;
    this.readAheadBytes = 0;
    this.updateTimer();
  }

  onChunk(bytes: number, isFull: boolean): boolean {
    if (!this.isBlocking) return !isFull;
    clearTimeout(this.pauseTimer);
    if (!isFull) return true;
    this.readAheadBytes += bytes;
    if (this.readAheadBytes <= MAX_READ_AHEAD_BYTES) return true;
    this.pauseTimer = this.failWaitersIn(this.bodyTimeout, 'is too large to keep in memory unread');
    return false;
  }

  onEnd(request: TrackedRequest, isUpgrade: boolean): void {
    this.requests.delete(request);
    if (request === this.current) this.current = undefined;
    this.hasUpgraded ||= isUpgrade;
    this.updateTimer();
  }

  private get isBlocking(): boolean {
    return this.current !== undefined && this.requests.size > 1;
  }

  private updateTimer(): void {
    if (this.isBlocking) {
      this.queueTimer ??= this.failWaitersIn(this.queueTimeout, 'has not ended');
    } else {
      clearTimeout(this.queueTimer);
      clearTimeout(this.pauseTimer);
      this.queueTimer = this.pauseTimer = undefined;
    }
  }

  /** As in undici, a timeout of 0 is none. */
  private failWaitersIn(millis: number, problem: string): NodeJS.Timeout | undefined {
    if (millis === 0) return undefined;
    const fail = () => {
      const message =
        `The response before this request on its connection ${problem}, and has kept requests ` +
        `waiting for ${millis} ms. Read or dump that body first, or send this request from a call ` +
        'with { isolated: true }, which has a connection of its own.';
      for (const request of [...this.requests].filter((each) => each !== this.current)) {
        request.fail(Object.assign(new Error(message), { code: 'HTTP_QUEUE_TIMEOUT' }));
      }
    };
    return startTimer(fail, millis, true);
  }
}
