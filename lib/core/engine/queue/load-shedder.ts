import { startTimer } from '../../utils/detached.js';
import type { LinkedList } from '../../utils/linked-list.js';
import type { Waiter, WaitLine } from './wait-line.js';

/** How many times the target a queue may stay slow before it is overload and not a burst. */
const BURST_TARGETS = 10;
const CHECKS_PER_TARGET = 4;

interface Shedding<Owner> {
  /** How many waiters at the front of this line wait for a reason other than load. */
  exempt(line: WaitLine<Owner>): number;
  refuse(waiters: Waiter<Owner>[]): void;
}

/**
 * Tells overload from a burst as CoDel does, by how long waits stay above a target. It works on a
 * timer that runs only while someone waits, so it adds nothing to a borrow.
 */
export class LoadShedder<Owner> {
  /** Off unless positive. */
  private targetMillis = -1;
  private slowSince = new Map<WaitLine<Owner>, number>();
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(
    private readonly lines: LinkedList<WaitLine<Owner>>,
    private readonly pool: Shedding<Owner>,
  ) {}

  start(): void {
    if (this.timer || this.targetMillis < 0 || this.lines.size === 0) return;
    this.timer = startTimer(this.check, this.targetMillis / CHECKS_PER_TARGET);
  }

  restart(targetMillis: number): void {
    if (targetMillis === this.targetMillis) return;
    clearTimeout(this.timer);
    this.timer = undefined;
    this.slowSince.clear();
    this.targetMillis = targetMillis;
    this.start();
  }

  private readonly check = (): void => {
    const { slowSince, targetMillis } = this;
    const now = performance.now();
    this.timer = undefined;
    this.slowSince = new Map();
    for (const line of this.lines.toArray()) {
      const exempt = this.pool.exempt(line);
      const oldest = line.at(exempt);
      const since = slowSince.get(line) ?? now;
      const isOverloaded = now - since >= BURST_TARGETS * targetMillis;
      // Shedding holds waits near the target, so overload ends only well below it.
      const slowMillis = isOverloaded ? targetMillis / 2 : targetMillis;
      if (!oldest || now - oldest.startedAt < slowMillis) continue;
      this.slowSince.set(line, since);
      if (isOverloaded) this.pool.refuse(this.tooLate(line.toArray().slice(exempt), now));
    }
    this.start();
  };

  /** Whoever has waited for the target, and with them any lower priority, which would wait longer. */
  private tooLate(waiters: Waiter<Owner>[], now: number): Waiter<Owner>[] {
    const isLate = (waiter: Waiter<Owner>) => now - waiter.startedAt >= this.targetMillis;
    // A group at its cap holds up nobody else.
    const highest = waiters
      .filter((waiter) => isLate(waiter) && waiter.extras?.rank?.lane.demand !== 0)
      .reduce((most, { priority }) => Math.max(most, priority), -Infinity);
    return waiters.filter((waiter) => isLate(waiter) || waiter.priority < highest);
  }
}
