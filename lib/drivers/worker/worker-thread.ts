import { Worker, type WorkerOptions } from 'node:worker_threads';
import { startTimer } from '../../core/utils/detached.js';
import { describeError } from '../../core/utils/text.js';
import {
  type Call,
  type Failure,
  LOAD_CALL_ID,
  type Reply,
  threadScript,
} from './thread-script.js';

interface PendingCall {
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/**
 * How long calls may go on after an earlier borrower's work has thrown. They may depend on what
 * threw, such as a connection that the module opened for that borrower, and so never end.
 */
const STRAY_ERROR_GRACE_MILLIS = 30_000;

/** Defines the properties, because a `DOMException` throws when its name is assigned. */
function restoreError({ error, properties, nested = {} }: Failure): unknown {
  if (!properties) return error;
  const restored = Object.entries(nested).map(([key, inner]) => [
    key,
    Array.isArray(inner) ? inner.map(restoreError) : restoreError(inner),
  ]);
  for (const [key, value] of [...Object.entries(properties), ...restored] as [string, unknown][]) {
    const enumerable = key !== 'cause' && key !== 'errors';
    Object.defineProperty(error, key, { value, enumerable, writable: true, configurable: true });
  }
  return error;
}

function exitError(code: number, cause: unknown): Error {
  const detail = (cause as Error | undefined)?.message;
  const message = `The worker thread exited with code ${code}${detail ? `: ${detail}` : '.'}`;
  return new Error(message, { cause });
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
  /** While it is lent, the last call that was made before. */
  private lentAfterCallId?: number;
  /** What an earlier borrower's work has thrown during this loan. */
  private strayError?: Error;
  private graceTimer?: NodeJS.Timeout;

  constructor(
    moduleUrl: URL,
    options: WorkerOptions,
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
      .on('exit', (code) => this.die(exitError(code, cause)));
  }

  /** Runs an exported function. Without a name, resolves to `true` once the thread responds. */
  async call(name?: string, args?: unknown[]): Promise<unknown> {
    if (this.failure) throw this.failure;
    const callId = ++this.lastCallId;
    this.worker.postMessage({ callId, name, args } satisfies Call);
    return this.replyTo(callId);
  }

  activate(): void {
    this.lentAfterCallId = this.lastCallId;
  }

  /** Resolves when no call is left, and returns nothing if none is left already. */
  passivate(): Promise<void> | void {
    if (this.pending.size > 0) {
      return new Promise<void>((resolve) => (this.onIdle = resolve)).then(() => this.passivate());
    }
    this.lentAfterCallId = undefined;
    if (this.strayError) throw this.strayError;
  }

  /** Rejects pending calls at once, since a thread inside native code stops only on leaving it. */
  async terminate(reason: string): Promise<void> {
    this.fail(new Error(`The worker thread was terminated (${reason}).`));
    await this.worker.terminate();
  }

  private replyTo(callId: number): Promise<unknown> {
    if (this.pending.size === 0) this.worker.ref();
    this.startGrace();
    return new Promise((resolve, reject) => this.pending.set(callId, { resolve, reject }));
  }

  private receive(reply: Reply | undefined): void {
    // The module may post messages of its own.
    if (typeof reply?.callId !== 'number') return;
    if ('uncaught' in reply) return this.onUncaught(reply.callId, restoreError(reply.uncaught));
    const call = this.pending.get(reply.callId);
    if (!call) return;

    this.pending.delete(reply.callId);
    if ('result' in reply) call.resolve(reply.result);
    else call.reject(restoreError(reply.failure));

    if (this.pending.size > 0) return;
    this.worker.unref();
    this.becomeIdle();
  }

  /** The thread is unfit either way, but its holder is not failed for what another left behind. */
  private onUncaught(callId: number, cause: unknown): void {
    const isStray = callId !== LOAD_CALL_ID && callId <= (this.lentAfterCallId ?? LOAD_CALL_ID);
    if (!isStray) {
      this.die(exitError(1, cause));
      return void this.worker.terminate();
    }
    const message = `Work that an earlier borrower left in the thread threw ${describeError(cause)}`;
    this.strayError ??= new Error(message, { cause });
    if (this.pending.size > 0) this.startGrace();
  }

  private startGrace(): void {
    const { strayError } = this;
    if (!strayError) return;
    this.graceTimer ??= startTimer(() => this.die(strayError), STRAY_ERROR_GRACE_MILLIS);
  }

  private becomeIdle(): void {
    clearTimeout(this.graceTimer);
    this.graceTimer = undefined;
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
    this.becomeIdle();
  }
}
