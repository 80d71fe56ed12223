import type { AnyPool } from '../core/base-generic-object-pool.js';
import { PoolTimeoutError } from '../core/index.js';
import { startTimer } from '../core/utils/detached.js';
import { describePool, quote } from '../core/utils/text.js';

/** Branches that wait for each other may be deadlocked, so "no limit" does not apply to them. */
const FALLBACK_WAIT_MILLIS = 30_000;

/** The lease that a line is for. A connection that belongs to no pool has none. */
export interface Place {
  readonly pool: AnyPool;
  readonly key: string | undefined;
}

/** Who is asking, and how long they will wait. */
export interface Party {
  readonly holder: string | undefined;
  readonly maxWaitMillis?: number | undefined;
}

export interface Waiter {
  readonly party: Party;
  start(): void;
  refuse(error: unknown): void;
}

/** One caller's exclusive use of something. Its own callees line up inside it. */
export interface Turn {
  readonly subject: object;
  readonly line: BranchQueue;
  isOpen: boolean;
}

export function waitLimitOf({ maxWaitMillis }: Party, place: Place | undefined): number {
  const limit = maxWaitMillis ?? place?.pool.internals.maxWaitMillis ?? 0;
  return limit > 0 && limit < Infinity ? limit : FALLBACK_WAIT_MILLIS;
}

export function describePlace(place: Place | undefined): string {
  return place ? describePool(place.pool.name, place.key) : 'This connection';
}

export function describeParty({ holder }: Party): string {
  return holder === undefined ? 'an unnamed caller' : quote(holder);
}

/** Words what a line waits behind. It gives nothing while that will end by itself. */
export type Blocker = () => string | undefined;

/**
 * The branches of one call that wait for the same lease, oldest first. None waits behind one blocker
 * for longer than its limit. A line that keeps moving refuses nobody, however long it is.
 */
export class BranchQueue<Entry extends Waiter = Waiter> {
  private entries: { waiter: Entry; askedAt: number; limit: number }[] = [];
  private blocker: Blocker | undefined = undefined;
  private blockedAt = 0;
  private shortestLimit = Infinity;
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(private readonly place: Place | undefined) {}

  get first(): Entry | undefined {
    return this.entries[0]?.waiter;
  }

  get isBlocked(): boolean {
    return this.blocker !== undefined;
  }

  push(waiter: Entry): void {
    const limit = waitLimitOf(waiter.party, this.place);
    if (this.entries.length === 0) this.shortestLimit = Infinity;
    this.entries.push({ waiter, askedAt: performance.now(), limit });
    if (limit >= this.shortestLimit) return;
    this.shortestLimit = limit;
    if (this.blocker) this.expire();
  }

  shift(): Entry | undefined {
    const entry = this.entries.shift();
    if (this.entries.length === 0) this.stopTimer();
    return entry?.waiter;
  }

  remove(waiter: Entry): void {
    if (this.first === waiter) this.shift();
    else this.entries = this.entries.filter((entry) => entry.waiter !== waiter);
  }

  block(blocker: Blocker): void {
    this.blocker = blocker;
    if (this.entries.length === 0) return;
    this.blockedAt = performance.now();
    this.expireIn(this.shortestLimit);
  }

  unblock(): void {
    this.blocker = undefined;
    this.stopTimer();
  }

  /** Each gets an error of its own, since ORMs write to the errors that pass through them. */
  refuseAll(makeError: () => unknown): void {
    if (this.entries.length === 0) return;
    this.stopTimer();
    for (const { waiter } of this.entries.splice(0)) waiter.refuse(makeError());
  }

  private expire(): void {
    const now = performance.now();
    const blocker = this.blocker?.();
    if (blocker === undefined) this.blockedAt = now;
    const timeLeft = ({ askedAt, limit }: (typeof this.entries)[number]) =>
      Math.max(askedAt, this.blockedAt) + limit - now;
    const overdue = this.entries.filter((entry) => timeLeft(entry) <= 0);
    this.entries = this.entries.filter((entry) => timeLeft(entry) > 0);
    if (this.entries.length > 0)
      this.expireIn(this.entries.reduce((min, entry) => Math.min(min, timeLeft(entry)), Infinity));
    for (const { waiter, limit } of overdue) {
      const message =
        `${describePlace(this.place)}: ${describeParty(waiter.party)} waited ${limit} ms for its ` +
        `turn, behind ${blocker}. If that is in turn waiting for this call, the two are deadlocked.`;
      waiter.refuse(new PoolTimeoutError(this.place?.pool.name ?? '', message, 'exhausted', []));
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
