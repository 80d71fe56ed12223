import { types } from 'node:util';
import {
  from,
  fromEvent,
  isObservable,
  lastValueFrom,
  type Observable,
  takeUntil,
  tap,
  toArray,
} from 'rxjs';
import { isAsyncIterable } from '../../core/handle/watch-chunks.js';
import { startTimer } from '../../core/utils/detached.js';

/** A result that does its work only when it is read. */
type Lazy = Observable<unknown> | AsyncGenerator<unknown>;

/** A short `maxWaitMillis` must not cut off a batch that somebody still waits for. */
const MIN_GRACE_MILLIS = 30_000;
/** An endless source that does no I/O lets no timer fire. */
const MAX_VALUES = 1_000_000;

const replays = new WeakSet<object>();

export function isDrainable(result: unknown): result is Lazy {
  return isObservable(result) || (isAsyncIterable(result) && types.isGeneratorObject(result));
}

/** Whether a `Drain` gave it. Its work is done, so it needs no lease. */
export function isReplay(result: object): boolean {
  return replays.has(result);
}

/**
 * Runs an observable or an async generator to its end, so that all its statements are inside the
 * transaction, however little of it the caller reads. It gives up on one that seems endless.
 */
export class Drain {
  private readonly controller = new AbortController();
  /** Unset once it is over. */
  private timers: NodeJS.Timeout[] | undefined = [];

  constructor(
    private readonly maxWaitMillis: number,
    private readonly errorFor: (symptom: string) => Error,
  ) {}

  /** Gives a result of the same kind, which repeats the values. */
  async run(source: Lazy): Promise<Lazy> {
    const { signal } = this.controller;
    let count = 0;
    try {
      signal.throwIfAborted();
      const values = await lastValueFrom(
        from(source).pipe(
          tap(() => this.holdBack(++count)),
          takeUntil(fromEvent(signal, 'abort')),
          toArray(),
        ),
      );
      signal.throwIfAborted();
      const replay = isObservable(source) ? from(values) : generatorOf(values);
      replays.add(replay);
      return replay;
    } finally {
      this.timers?.forEach(clearTimeout);
      this.timers = undefined;
    }
  }

  callerLeft(): void {
    this.giveUpIn(this.maxWaitMillis, 'its caller left');
  }

  requestCutShort(): void {
    this.giveUpIn(this.graceMillis, 'its request was cut short');
  }

  stop(error: unknown): void {
    this.controller.abort(error);
  }

  /** The reader may want only this value, and has no way to say so until it gets it. */
  private holdBack(count: number): void {
    if (count === 1) this.giveUpIn(this.graceMillis, 'its first value');
    if (count > MAX_VALUES) this.stop(this.errorFor(`gave more than ${MAX_VALUES} values`));
  }

  private get graceMillis(): number {
    return Math.max(this.maxWaitMillis, MIN_GRACE_MILLIS);
  }

  private giveUpIn(millis: number, event: string): void {
    const giveUp = () => this.stop(this.errorFor(`had not ended ${millis} ms after ${event}`));
    this.timers?.push(startTimer(giveUp, millis));
  }
}

async function* generatorOf(values: unknown[]): AsyncGenerator<unknown> {
  yield* values;
}
