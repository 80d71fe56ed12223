import { orInfinity } from '../config/value-types.js';
import { Deadlines } from '../utils/deadlines.js';
import { detached } from '../utils/detached.js';

/** Bounds the promises that factory hooks return. */
export class TimeLimit {
  private readonly deadlines: Deadlines;
  private closing: Error | undefined;

  constructor(
    millis: number,
    private readonly option: string,
  ) {
    this.deadlines = new Deadlines(orInfinity(millis));
  }

  /** Settles as `work` does, or rejects when time is up. `onExpiry` hears of that first. */
  race<T>(hook: string, work: PromiseLike<T>, onExpiry?: (error: Error) => void): Promise<T> {
    const { deadlines } = this;
    return new Promise((resolve, reject) => {
      const cancel = deadlines.start(() => {
        const error =
          this.closing ??
          new Error(`${hook}() did not finish within ${this.option} (${deadlines.millis} ms)`);
        reject(error);
        onExpiry?.(error);
      });
      Promise.resolve(work).then(
        (value) => {
          cancel();
          resolve(value);
        },
        (error: unknown) => {
          cancel();
          reject(error);
        },
      );
      if (this.closing) this.giveUp(this.closing);
    });
  }

  /** Stops waiting for every hook, including one that is calling this and has yet to return. */
  giveUp(closing: Error): void {
    this.closing = closing;
    detached(() => this.deadlines.expireUntil(Infinity));
  }
}
