type Method = (...args: unknown[]) => unknown;
type Abort = (reason: Error) => void;

interface Controller {
  readonly paused: boolean;
  resume(): void;
  abort(reason: Error): void;
}

/** What a request tells the queue that it is in. */
export interface RequestObserver {
  onResponse(request: TrackedRequest): void;
  /** Returns whether to read on. `isFull` says that the response's reader has asked for a pause. */
  onChunk(bytes: number, isFull: boolean): boolean;
  onEnd(request: TrackedRequest, isUpgrade: boolean): void;
}

type Hook = (request: TrackedRequest, forward: () => unknown, ...args: never[]) => unknown;

const end: Hook = (request, forward) => request.end(forward, false);
const upgrade: Hook = (request, forward) => request.end(forward, true);

/** The handler interface of undici 6, which 7 takes too. A handler pauses by returning `false`. */
const LEGACY_HOOKS: Record<PropertyKey, Hook> = {
  onConnect: (request, forward, abort: Abort) => request.start(forward, abort),
  onHeaders(request, forward, status: number, _headers: unknown, resume: () => void) {
    if (status >= 200) request.respond(resume);
    return request.observer.onChunk(0, forward() === false);
  },
  onData: (request, forward, chunk: Buffer) =>
    request.observer.onChunk(chunk.length, forward() === false),
  onComplete: end,
  onError: end,
  onUpgrade: upgrade,
};

/** The handler interface of undici 7 and 8. A handler pauses through its controller. */
const HOOKS: Record<PropertyKey, Hook> = {
  onRequestStart: (request, forward, controller: Controller) =>
    request.start(forward, (reason) => controller.abort(reason)),
  onResponseStart(request, forward, controller: Controller, status: number) {
    if (status >= 200) request.respond(() => controller.resume());
    forward();
    if (request.observer.onChunk(0, controller.paused)) controller.resume();
  },
  onResponseData(request, forward, controller: Controller, chunk: Buffer) {
    forward();
    if (request.observer.onChunk(chunk.length, controller.paused)) controller.resume();
  },
  onResponseEnd: end,
  onResponseError: end,
  onRequestUpgrade: upgrade,
};

/** Stands between a Client and one request's handler, whichever method or library made that. */
export class TrackedRequest {
  /** What the Client is given in place of the handler. */
  readonly handler: object;
  /** Set once the response has begun. Does nothing unless it is paused. */
  resume: (() => void) | undefined = undefined;
  private abort: Abort | undefined = undefined;
  /** It has failed while queued, but the Client has no way to take a request out of its queue. */
  private isWithdrawn = false;

  constructor(
    private readonly original: Partial<Record<PropertyKey, Method>>,
    readonly observer: RequestObserver,
  ) {
    this.handler = new Proxy(original, { get: (_, name) => this.member(name) });
  }

  get hasStarted(): boolean {
    return this.abort !== undefined;
  }

  fail(error: Error): void {
    if (this.abort) return this.abort(error);
    const { original } = this;
    this.end(() => {
      if (original.onResponseError) original.onResponseError(null, error);
      else original.onError?.(error);
    }, false);
    this.isWithdrawn = true;
  }

  start(forward: () => unknown, abort: Abort): unknown {
    this.abort = abort;
    if (!this.isWithdrawn) return forward();
    // With any other code, the Client would fail the requests behind it too.
    return abort(Object.assign(new Error('The request was withdrawn.'), { code: 'UND_ERR_INFO' }));
  }

  respond(resume: () => void): void {
    this.resume = resume;
    this.observer.onResponse(this);
  }

  end(forward: () => unknown, isUpgrade: boolean): unknown {
    if (this.isWithdrawn) return undefined;
    this.observer.onEnd(this, isUpgrade);
    return forward();
  }

  /** Has every method of the handler's own interface, as most of them are optional. */
  private member(name: PropertyKey): unknown {
    const { original } = this;
    const value = original[name];
    const hook =
      (original.onRequestStart && Object.hasOwn(HOOKS, name) && HOOKS[name]) ||
      (original.onConnect && Object.hasOwn(LEGACY_HOOKS, name) && LEGACY_HOOKS[name]);
    if (!hook) return typeof value === 'function' ? value.bind(original) : value;
    return (...args: never[]) => hook(this, () => value?.apply(original, args), ...args);
  }
}
