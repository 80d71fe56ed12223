import { AsyncResource, createHook, executionAsyncResource } from 'node:async_hooks';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { Socket } from 'node:net';
import { promiseHooks } from 'node:v8';
import { OwnRequests } from './own-requests.js';

const REQUEST_START = 'http.server.request.start';
/** One that a request happens to open, as a cache's client does, goes on to serve other tests. */
const SOCKETS = new Set(['TCPWRAP', 'TLSWRAP', 'PIPEWRAP']);

/** When a piece of work was started. All that it goes on to start shares this. */
interface Origin {
  readonly at: number;
  /** Work that opens a sandbox is a test runner's, however it looks. */
  isRunner?: boolean;
}

/** What is known of a promise, a timer, a socket or any other async resource. */
interface Note {
  origin: Origin | undefined;
  /** For one that was made while a sandbox was open: when, and how many had been closed by then. */
  readonly birth: { readonly at: number; readonly closed: number } | undefined;
  /** The promise that this one continues from. */
  awaited?: object | undefined;
}

/**
 * Tells work that began in a test's sandbox from the test runner's own, which goes on to the next test
 * in the same async context. A test's work is a timer's callback, an HTTP request, or an `await` that
 * began in the sandbox and that one of the test's timers or sockets ends after the sandbox has closed.
 */
class LateWork {
  /** Moves on whenever a sandbox opens or closes. */
  private now = 0;
  private opened = 0;
  private closed = 0;
  private watchers = 0;
  private stop: (() => void) | undefined = undefined;
  private readonly notes = new WeakMap<object, Note>();
  /** The promises that a test's work has settled, with how many sandboxes had been closed by then. */
  private readonly settled = new WeakMap<object, number>();

  /** Follows async work, until each caller has called what this returns. */
  watch(): () => void {
    if (this.watchers++ === 0) this.stop = this.startHooks();
    return () => {
      if (--this.watchers === 0) this.stop!();
    };
  }

  /** Whether the running code began in one of these, and that one is over. */
  isFrom(periods: readonly Period[]): boolean {
    const origin = this.origin();
    return !!origin && periods.some((period) => period.isOver && period.includes(origin.at));
  }

  onOpened(): number {
    const origin = this.origin();
    if (origin) origin.isRunner = true;
    this.opened++;
    return ++this.now;
  }

  onClosed(): number {
    this.closed++;
    return ++this.now;
  }

  runAs<Result>(at: number, work: () => Result): Result {
    const resource = new AsyncResource('nestjs-pool:sandbox');
    this.notes.set(resource, { origin: { at }, birth: undefined });
    return resource.runInAsyncScope(work);
  }

  private startHooks(): () => void {
    const hook = createHook({
      init: (_id, type, _trigger, resource) => {
        if (type !== 'PROMISE') this.note(resource, type);
      },
    }).enable();
    const stopPromiseHooks = promiseHooks.createHook({
      init: (promise, parent) => this.note(promise, 'PROMISE', parent),
      settled: (promise) => this.onSettled(promise),
    });
    const ifOpen = () => (this.opened > this.closed ? this.now : undefined);
    const ownRequests = new OwnRequests(() => this.origin()?.at ?? ifOpen());
    // The resource is the connection's, which may serve the next test too.
    const onRequest = (message: unknown) => {
      const at = ownRequests.senderOf((message as { socket: Socket }).socket) ?? ifOpen();
      const origin = at === undefined ? undefined : { at };
      this.notes.set(executionAsyncResource(), { origin, birth: undefined });
    };
    subscribe(REQUEST_START, onRequest);
    return () => {
      hook.disable();
      stopPromiseHooks();
      ownRequests.stop();
      unsubscribe(REQUEST_START, onRequest);
    };
  }

  private note(resource: object, type: string, awaited?: object): void {
    const { now: at, closed } = this;
    const isOpen = this.opened > closed;
    // A reply that comes between two tests is passed on in a tick of its own.
    const birth = isOpen ? { at, closed } : type === 'PROMISE' ? undefined : this.birthOfIo();
    const inherited = SOCKETS.has(type) ? undefined : this.origin();
    const origin = inherited ?? (type === 'Timeout' && isOpen ? { at } : undefined);
    if (origin || birth) this.notes.set(resource, { origin, birth, awaited });
    else this.notes.delete(resource);
  }

  private onSettled(promise: object): void {
    if (this.birthOfIo() || this.origin()) this.settled.set(promise, this.closed);
    const own = this.notes.get(promise);
    if (own) own.awaited = undefined;
  }

  /** Set while a callback runs for I/O that began in a sandbox. */
  private birthOfIo(): Note['birth'] {
    const running = executionAsyncResource();
    return 'then' in running ? undefined : this.notes.get(running)?.birth;
  }

  private origin(): Origin | undefined {
    const note = this.notes.get(executionAsyncResource());
    if (!note) return undefined;
    const { birth, awaited } = note;
    if (birth && awaited && (this.settled.get(awaited) ?? 0) > birth.closed)
      note.origin ??= { at: birth.at };
    return note.origin?.isRunner ? undefined : note.origin;
  }
}

export const lateWork = new LateWork();

/** The time for which one sandbox is open. */
export class Period {
  private readonly from = lateWork.onOpened();
  private until = Infinity;

  get isOver(): boolean {
    return this.until < Infinity;
  }

  includes(time: number): boolean {
    return time >= this.from && time < this.until;
  }

  end(): void {
    this.until = lateWork.onClosed();
  }

  /** Code that `work` wakes, as by refusing its statement, counts as having begun in this period. */
  runAsLate<Result>(work: () => Result): Result {
    return lateWork.runAs(this.from, work);
  }
}
