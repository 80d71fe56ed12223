import { AbortWatch } from '../../utils/abort-watch.js';
import { Deadline, Deadlines } from '../../utils/deadlines.js';
import { Link, LinkedList } from '../../utils/linked-list.js';
import { FairOrder, type Groups } from './fair-order.js';
import type { Waiter, WaiterExtras, WaitLine } from './wait-line.js';

/** Each call must take its waiters out of the queue. */
interface QueueListener<Owner> {
  timeOut(waiter: Waiter<Owner>): void;
  withdraw(waiters: Waiter<Owner>[], reason: unknown): void;
}

/** Who waits, in what order and until when. */
export class WaitQueue<Owner> {
  size = 0;
  /** The waiters that have no object on its way, to whom alone the limits on queueing apply. */
  queued = 0;
  /** The lines that have waiters. */
  readonly lines = new LinkedList<WaitLine<Owner>>();
  private readonly deadlines = new Deadlines(true);
  private readonly aborts: AbortWatch<Waiter<Owner>>;

  constructor(
    readonly groups: Groups<Waiter<Owner>>,
    private readonly listener: QueueListener<Owner>,
  ) {
    this.aborts = new AbortWatch((waiters, reason) => listener.withdraw(waiters, reason));
  }

  /** Unless the waiter leaves in this tick, `watch()` must follow. */
  enter(line: WaitLine<Owner>, waiter: Waiter<Owner>, maxWaitMillis: number): void {
    const previous = line.last as Waiter<Owner> | undefined;
    line.append(waiter);
    this.size++;
    if (!previous) this.open(line, waiter, maxWaitMillis);
    else if (maxWaitMillis !== line.maxWaitMillis || previous.extras?.deadline)
      this.giveOwnDeadline(waiter, maxWaitMillis);
  }

  /** Must follow `enter()` for a waiter with a priority or a group, and for any whose line has an order. */
  rank(waiter: Waiter<Owner>, priority: number, group: string | undefined): void {
    const line = waiter.line!;
    if (!line.order) {
      line.order = new FairOrder(this.groups);
      for (const other of line.toArray(line.size - 1)) this.rank(other, 0, undefined);
    }
    waiter.withExtras().rank = line.order.add(waiter, waiter.ticket, priority, group);
  }

  watch(waiter: Waiter<Owner>, signal: AbortSignal | undefined): void {
    if (signal?.aborted) return this.listener.withdraw([waiter], signal.reason);
    this.deadlines.arm(waiter.startedAt);
    if (signal) this.aborts.add((waiter.withExtras().signal = signal), waiter);
  }

  leave(waiter: Waiter<Owner>): void {
    const line = waiter.line!;
    line.remove(waiter);
    this.size--;
    if (waiter.extras) this.dropExtras(line, waiter, waiter.extras);
    if (line.size === 0) this.close(line);
  }

  /** Must follow each change to a line, or to the objects on their way to it. */
  recount(line: WaitLine<Owner>, incoming: number): void {
    const queued = Math.max(line.size - incoming, 0);
    this.queued += queued - line.queued;
    line.queued = queued;
  }

  linesOf(group: string): WaitLine<Owner>[] {
    const lanes = this.groups.byName.get(group)?.lanes.values() ?? [];
    return Array.from(lanes, ({ ranks }) => ranks.first!.item.line!);
  }

  isOverdue(waiter: Waiter<Owner>, now: number): boolean {
    return now >= (waiter.extras?.deadline?.at ?? waiter.startedAt + waiter.line!.maxWaitMillis);
  }

  private open(line: WaitLine<Owner>, first: Waiter<Owner>, maxWaitMillis: number): void {
    if (!line.link) this.prepare(line);
    line.maxWaitMillis = maxWaitMillis;
    this.lines.append(line.link!);
    this.deadlines.set(line.deadline!, first.startedAt + maxWaitMillis);
  }

  private close(line: WaitLine<Owner>): void {
    line.order = undefined;
    line.link!.leave();
    this.deadlines.cancel(line.deadline!);
  }

  private dropExtras(
    line: WaitLine<Owner>,
    waiter: Waiter<Owner>,
    extras: WaiterExtras<Owner>,
  ): void {
    if (extras.rank) line.order!.delete(extras.rank);
    if (extras.deadline) this.deadlines.cancel(extras.deadline);
    if (extras.signal) this.aborts.delete(extras.signal, waiter);
  }

  private prepare(line: WaitLine<Owner>): void {
    line.link = new Link(line);
    line.deadline = new Deadline((now) => this.expire(line, now));
  }

  private giveOwnDeadline(waiter: Waiter<Owner>, maxWaitMillis: number): void {
    const deadline = new Deadline(() => this.listener.timeOut(waiter));
    waiter.withExtras().deadline = deadline;
    this.deadlines.set(deadline, waiter.startedAt + maxWaitMillis);
  }

  /** Serving a waiter does not move its line's deadline, so this may find nobody overdue. */
  private expire(line: WaitLine<Owner>, now: number): void {
    for (let waiter; (waiter = line.first?.value) && !waiter.extras?.deadline;) {
      if (this.isOverdue(waiter, now)) this.listener.timeOut(waiter);
      else return this.deadlines.set(line.deadline!, waiter.startedAt + line.maxWaitMillis);
    }
  }
}
