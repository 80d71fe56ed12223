import { startTimer } from './detached.js';
import { Heap } from './heap.js';

export class Deadline {
  heapIndex = -1;
  at = Infinity;
  /** Of two that end together, the one that was set first expires first. */
  order = 0;

  constructor(readonly expire: (now: number) => void) {}
}

/** Any number of time limits on one timer, which exists only while a limit is pending. */
export class Deadlines {
  private readonly pending = new Heap<Deadline>(
    (a, b) => a.at < b.at || (a.at === b.at && a.order < b.order),
  );
  private nextOrder = 0;
  private timer: NodeJS.Timeout | undefined = undefined;
  private timerAt = Infinity;

  constructor(private readonly keepAlive = false) {}

  start(millis: number, expire: () => void): Deadline {
    const deadline = new Deadline(expire);
    const now = performance.now();
    this.set(deadline, now + millis);
    this.arm(now);
    return deadline;
  }

  /** Sets or moves a deadline. Unless it is cancelled first, `arm()` must follow in the same tick. */
  set(deadline: Deadline, at: number): void {
    deadline.at = at;
    deadline.order = this.nextOrder++;
    this.pending.set(deadline);
  }

  arm(now: number): void {
    const { first } = this.pending;
    if (!first || (this.timer && this.timerAt <= first.at)) return;
    clearTimeout(this.timer);
    this.timerAt = first.at;
    // The rounding keeps a sum of fractions from costing a whole millisecond.
    const millis = Math.round((first.at - now) * 1000) / 1000;
    this.timer = startTimer(this.onTimer, millis, this.keepAlive);
  }

  cancel(deadline: Deadline): void {
    this.pending.delete(deadline);
    if (this.pending.size > 0 || !this.timer) return;
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  clear(): void {
    while (this.pending.first) this.cancel(this.pending.first);
  }

  /** Expires every limit that ends by `time`. */
  expireUntil(time: number): void {
    for (let deadline; (deadline = this.pending.first) && deadline.at <= time;) {
      this.cancel(deadline);
      deadline.expire(time);
    }
  }

  private readonly onTimer = (): void => {
    const fired = this.timer;
    const now = performance.now();
    this.expireUntil(now);
    if (this.timer === fired) this.timer = undefined;
    this.arm(now);
  };
}
