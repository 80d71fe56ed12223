import type { Partition } from '../engine/slots.js';
import type { Waiter, WaitLine } from '../engine/wait-queue.js';
import { startTimer } from '../utils/detached.js';
import type { LinkedList } from '../utils/linked-list.js';

/** How many times the target a queue may stay slow before it is overload and not a burst. */
const BURST_TARGETS = 10;
const CHECKS_PER_TARGET = 4;

interface Shedding<T extends object> {
  readonly isPaused: boolean;
  readonly backoff: { isFailing(partition: Partition<T>): boolean };
  refuse(waiter: Waiter<Partition<T>>, code: 'POOL_OVERLOADED'): void;
}

/**
 * Tells overload from a burst as CoDel does, by how long waits stay above a target. It works on a
 * timer that runs only while someone waits, so it adds nothing to a borrow.
 */
export class LoadShedder<T extends object> {
  /** Off unless positive. */
  private targetMillis = -1;
  private slowSince = new Map<object, number>();
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(
    private readonly lines: LinkedList<WaitLine<Partition<T>>>,
    private readonly pool: Shedding<T>,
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
      if (!isOverloaded) continue;
      // A refusal's listener may see to it that a later waiter is served.
      for (const waiter of this.tooLate(waiters, now))
        if (waiter.list) this.pool.refuse(waiter, 'POOL_OVERLOADED');
    }
    this.start();
  };

  /** Waiters by what they wait for: their key's objects, or those of their group if that is at its cap. */
  private queues(now: number): Map<object, Waiter<Partition<T>>[]> {
    const queues = new Map<object, Waiter<Partition<T>>[]>();
    for (const line of this.lines.toArray()) {
      if (now - line.first!.value.startedAt < this.targetMillis / 2) continue;
      let exempt = this.exempt(line);
      for (const waiter of exempt < line.size ? line.toArray() : []) {
        const lane = waiter.rank?.lane;
        const queue = lane?.demand === 0 ? lane : line;
        if (queue === line && exempt-- > 0) continue;
        if (!queues.has(queue)) queues.set(queue, []);
        queues.get(queue)!.push(waiter);
      }
    }
    return queues;
  }

  /** How many waiters at the front of this line wait for a reason other than load. */
  private exempt({ owner, size }: WaitLine<Partition<T>>): number {
    const { isPaused, backoff } = this.pool;
    const isDown = owner.counters.numActive === 0 && backoff.isFailing(owner);
    return isPaused || isDown ? size : owner.incoming;
  }

  /** Whoever has waited for the target, and with them any lower priority, which would wait longer. */
  private tooLate(waiters: Waiter<Partition<T>>[], now: number): Waiter<Partition<T>>[] {
    const isLate = (waiter: Waiter<Partition<T>>) => now - waiter.startedAt >= this.targetMillis;
    const highest = waiters
      .filter(isLate)
      .reduce((most, { terms }) => Math.max(most, terms.priority), -Infinity);
    return waiters.filter((waiter) => isLate(waiter) || waiter.terms.priority < highest);
  }
}
