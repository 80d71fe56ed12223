import { Worker } from 'node:worker_threads';
import { LOAD_CALL_ID, threadScript, type Call, type Reply } from './thread-script.js';
import type { WorkerFactoryOptions } from './worker.interface.js';

interface PendingCall {
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/** Defines the properties, because a `DOMException` throws when its name is assigned. */
function restoreError(error: unknown, properties?: Record<string, unknown>): unknown {
  if (!properties) return error;
  return Object.defineProperties(error, Object.getOwnPropertyDescriptors(properties));
}

/** One thread and the calls it has yet to answer. Only those calls keep the process alive. */
export class WorkerThread {
  /** The names of the module's functions, once it has loaded. */
  readonly loaded: Promise<string[]>;

  private readonly worker: Worker;
  private readonly pending = new Map<number, PendingCall>();
  private lastCallId = LOAD_CALL_ID;
  private onIdle?: () => void;
  /** Set once the thread can answer no more calls. */
  private failure?: Error;

  constructor(
    moduleUrl: URL,
    options: WorkerFactoryOptions,
    private readonly onDeath: (cause: Error) => void,
  ) {
    this.worker = new Worker(threadScript(moduleUrl), options);
    this.loaded = this.replyTo(LOAD_CALL_ID) as Promise<string[]>;

    // Replies sent before a crash are all delivered by "exit", but may come after "error".
    let cause: Error | undefined;
    this.worker
      .on('message', (reply: Reply | undefined) => this.receive(reply))
      .on('messageerror', (error) => this.die(error))
      .on('error', (error) => (cause = error))
      .on('exit', (code) => {
        const detail = cause?.message ? `: ${cause.message}` : '.';
        const message = `The worker thread exited with code ${code}${detail}`;
        this.die(new Error(message, { cause }));
      });
  }

  /** Runs an exported function. Without a name, resolves to `true` once the thread responds. */
  async call(name?: string, args?: unknown[]): Promise<unknown> {
    if (this.failure) throw this.failure;
    const callId = ++this.lastCallId;
    this.worker.postMessage({ callId, name, args } satisfies Call);
    return this.replyTo(callId);
  }

  /** Resolves when no call is left. Returns nothing if none is left already. */
  drained(): Promise<void> | undefined {
    if (this.pending.size === 0) return undefined;
    return new Promise((resolve) => (this.onIdle = resolve));
  }

  /** Rejects pending calls at once, since a thread inside native code stops only on leaving it. */
  async terminate(reason: string): Promise<void> {
    this.fail(new Error(`The worker thread was terminated (${reason}).`));
    await this.worker.terminate();
  }

  private replyTo(callId: number): Promise<unknown> {
    if (this.pending.size === 0) this.worker.ref();
    return new Promise((resolve, reject) => this.pending.set(callId, { resolve, reject }));
  }

  private receive(reply: Reply | undefined): void {
    // The module may post messages of its own.
    const call = reply && this.pending.get(reply.callId);
    if (!call) return;

    this.pending.delete(reply.callId);
    if ('result' in reply) call.resolve(reply.result);
    else call.reject(restoreError(reply.error, reply.properties));

    if (this.pending.size > 0) return;
    this.worker.unref();
    this.onIdle?.();
  }

  private die(cause: Error): void {
    if (this.failure) return;
    this.fail(cause);
    this.onDeath(cause);
  }

  private fail(failure: Error): void {
    this.failure ??= failure;
    for (const call of this.pending.values()) call.reject(this.failure);
    this.pending.clear();
    this.onIdle?.();
  }
}
