import { startTimer } from './detached.js';
import { type Link, LinkedList } from './linked-list.js';

/** Something with a time limit. */
export interface Expiring {
  readonly expiresAt: number;
  deadlineLink: Link<Expiring> | undefined;
  expire(): void;
}

/**
 * Time limits of one length. They expire in the order they were added, so one timer serves them all
 * and adding or cancelling takes constant time. The timer exists only while a limit is pending.
 */
export class Deadlines {
  private readonly pending = new LinkedList<Expiring>();
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(
    readonly millis: number,
    private readonly keepAlive = false,
    private readonly onEmpty?: () => void,
  ) {}

  add(item: Expiring): void {
    item.deadlineLink = this.pending.push(item);
    this.timer ??= this.startTimer(this.millis);
  }

  cancel(item: Expiring): void {
    if (!item.deadlineLink) return;
    this.pending.remove(item.deadlineLink);
    item.deadlineLink = undefined;
    if (this.pending.size > 0) return;
    clearTimeout(this.timer);
    this.timer = undefined;
    this.onEmpty?.();
  }

  /** Expires every limit that ends by `time`. */
  expireUntil(time: number): void {
    for (let link; (link = this.pending.first) && link.value.expiresAt <= time;) {
      this.cancel(link.value);
      link.value.expire();
    }
  }

  private startTimer(millis: number): NodeJS.Timeout {
    return startTimer(() => this.onTimer(), millis, this.keepAlive);
  }

  private onTimer(): void {
    const now = performance.now();
    this.expireUntil(now);
    clearTimeout(this.timer);
    const next = this.pending.first?.value;
    this.timer = next && this.startTimer(next.expiresAt - now);
  }
}
