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
  private slowSince = new Map<object, number>();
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
    for (const [queue, waiters] of this.queues(now)) {
      const since = slowSince.get(queue) ?? now;
      const isOverloaded = now - since >= BURST_TARGETS * targetMillis;
      // Shedding holds waits near the target, so overload ends only well below it.
      if (now - waiters[0]!.startedAt < (isOverloaded ? targetMillis / 2 : targetMillis)) continue;
      this.slowSince.set(queue, since);
      if (isOverloaded) this.pool.refuse(this.tooLate(waiters, now));
    }
    this.start();
  };

  /** Waiters by what they wait for: their key's objects, or those of their group if that is at its cap. */
  private queues(now: number): Map<object, Waiter<Owner>[]> {
    const queues = new Map<object, Waiter<Owner>[]>();
    for (const line of this.lines.toArray()) {
      if (now - line.first!.value.startedAt < this.targetMillis / 2) continue;
      let exempt = this.pool.exempt(line);
      for (const waiter of exempt < line.size ? line.toArray() : []) {
        const lane = waiter.extras?.rank?.lane;
        const queue = lane?.demand === 0 ? lane : line;
        if (queue === line && exempt-- > 0) continue;
        if (!queues.has(queue)) queues.set(queue, []);
        queues.get(queue)!.push(waiter);
      }
    }
    return queues;
  }

  /** Whoever has waited for the target, and with them any lower priority, which would wait longer. */
  private tooLate(waiters: Waiter<Owner>[], now: number): Waiter<Owner>[] {
    const isLate = (waiter: Waiter<Owner>) => now - waiter.startedAt >= this.targetMillis;
    const highest = waiters
      .filter(isLate)
      .reduce((most, { priority }) => Math.max(most, priority), -Infinity);
    return waiters.filter((waiter) => isLate(waiter) || waiter.priority < highest);
  }
}
