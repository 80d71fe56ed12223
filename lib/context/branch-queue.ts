import { PoolTimeoutError } from '../core/index.js';
import { startTimer } from '../core/utils/detached.js';
import { Link, LinkedList } from '../core/utils/linked-list.js';
import {
  type Caller,
  describeCaller,
  describePoolKey,
  type PoolKey,
  waitLimitOf,
} from './caller.js';

export interface Waiter {
  readonly caller: Caller;
  start(): void;
  refuse(error: unknown): void;
}

/** Describes what a queue waits behind. It gives nothing while that will end by itself. */
export type Blocker = () => string | undefined;

/**
 * The branches of one call that wait for the same lease, oldest first. None waits behind one blocker
 * for longer than its limit. A queue that keeps moving refuses nobody, however long it is.
 */
export class BranchQueue<Entry extends Waiter = Waiter> {
  private readonly entries = new LinkedList<{ waiter: Entry; askedAt: number; limit: number }>();
  private blocker: Blocker | undefined = undefined;
  private blockedAt = 0;
  private shortestLimit = Infinity;
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(private readonly poolKey: PoolKey | undefined) {}

  get first(): Entry | undefined {
    return this.entries.first?.value.waiter;
  }

  get isBlocked(): boolean {
    return this.blocker !== undefined;
  }

  /** Returns the way to withdraw the waiter, which says whether it was still waiting. */
  push(waiter: Entry): () => boolean {
    const limit = waitLimitOf(waiter.caller, this.poolKey);
    const link = new Link({ waiter, askedAt: performance.now(), limit });
    if (this.entries.size === 0) this.shortestLimit = Infinity;
    this.entries.append(link);
    if (limit < this.shortestLimit) {
      this.shortestLimit = limit;
      if (this.blocker) this.expire();
    }
    return () => link.list !== undefined && (this.remove(link), true);
  }

  shift(): Entry | undefined {
    const link = this.entries.first;
    if (link) this.remove(link);
    return link?.value.waiter;
  }

  block(blocker: Blocker): void {
    this.blocker = blocker;
    if (this.entries.size === 0) return;
    this.blockedAt = performance.now();
    this.expireIn(this.shortestLimit);
  }

  unblock(): void {
    this.blocker = undefined;
    this.stopTimer();
  }

  /** Each gets an error of its own, since ORMs write to the errors that pass through them. */
  refuseAll(makeError: () => unknown): void {
    for (let left = this.entries.size; left > 0; left--) this.shift()?.refuse(makeError());
  }

  private remove(link: Link<unknown>): void {
    link.leave();
    if (this.entries.size === 0) this.stopTimer();
  }

  private expire(): void {
    const now = performance.now();
    const blocker = this.blocker?.();
    if (blocker === undefined) this.blockedAt = now;
    const overdue = [];
    let timeLeft = Infinity;
    for (let link = this.entries.first; link; link = link.next) {
      const waited = now - Math.max(link.value.askedAt, this.blockedAt);
      // Those behind it asked later, so none of them is due any sooner.
      if (this.shortestLimit - waited >= timeLeft) break;
      if (waited >= link.value.limit) overdue.push(link);
      else timeLeft = Math.min(timeLeft, link.value.limit - waited);
    }
    for (const link of overdue) this.remove(link);
    if (this.entries.size > 0) this.expireIn(timeLeft);
    for (const { value } of overdue) {
      const message =
        `${describePoolKey(this.poolKey)}: ${describeCaller(value.waiter.caller)} waited ${value.limit} ms ` +
        `for its turn, behind ${blocker}. If that is in turn waiting for this call, the two are deadlocked.`;
      const pool = this.poolKey?.pool.name ?? '';
      value.waiter.refuse(new PoolTimeoutError(pool, message, 'exhausted', []));
    }
  }

  private expireIn(millis: number): void {
    this.stopTimer();
    this.timer = startTimer(() => this.expire(), millis, true);
  }

  private stopTimer(): void {
    if (this.timer) clearTimeout(this.timer);
    this.timer = undefined;
  }
}
