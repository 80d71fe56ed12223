import { startTimer } from './detached.js';

/** Something with a time limit. It is its own link, as a queue of waiters has one of these each. */
export interface Expiring {
  readonly startedAt: number;
  /** Set exactly while the limit is pending. */
  deadlines: Deadlines | undefined;
  earlier: Expiring | undefined;
  later: Expiring | undefined;
  expire(): void;
}

/**
 * Time limits of one length. They expire in the order they were added, so one timer serves them all
 * and adding or cancelling takes constant time. The timer exists only while a limit is pending.
 */
export class Deadlines {
  private first: Expiring | undefined = undefined;
  private last: Expiring | undefined = undefined;
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(
    readonly millis: number,
    private readonly keepAlive = false,
    private readonly onEmpty?: () => void,
  ) {}

  /** Starts a limit now, and returns the way to cancel it. */
  start(expire: () => void): () => void {
    const startedAt = performance.now();
    const limit = { startedAt, deadlines: undefined, earlier: undefined, later: undefined, expire };
    this.add(limit);
    return () => this.cancel(limit);
  }

  add(item: Expiring): void {
    item.deadlines = this;
    item.earlier = this.last;
    if (this.last) this.last.later = item;
    else this.first = item;
    this.last = item;
    this.timer ??= this.startTimer(this.millis);
  }

  cancel(item: Expiring): void {
    if (!item.deadlines) return;
    const { earlier, later } = item;
    if (earlier) earlier.later = later;
    else this.first = later;
    if (later) later.earlier = earlier;
    else this.last = earlier;
    item.deadlines = item.earlier = item.later = undefined;
    if (this.first) return;
    clearTimeout(this.timer);
    this.timer = undefined;
    this.onEmpty?.();
  }

  /** Expires every limit that ends by `time`. */
  expireUntil(time: number): void {
    for (let item; (item = this.first) && item.startedAt + this.millis <= time;) {
      this.cancel(item);
      item.expire();
    }
  }

  private startTimer(millis: number): NodeJS.Timeout {
    return startTimer(() => this.onTimer(), millis, this.keepAlive);
  }

  private onTimer(): void {
    const now = performance.now();
    this.expireUntil(now);
    clearTimeout(this.timer);
    this.timer = this.first && this.startTimer(this.first.startedAt + this.millis - now);
  }
}
