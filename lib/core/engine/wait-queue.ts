import type { FairOrder, Groups, Rank } from '../overload/fair-order.js';
import { AbortWatch } from '../utils/abort-watch.js';
import { Deadline, Deadlines } from '../utils/deadlines.js';
import { Link, LinkedList } from '../utils/linked-list.js';
import { noop } from '../utils/promises.js';
import type { BorrowTerms } from './borrow-terms.js';

/** A borrow that has not been served yet. It is its own link in its line. */
export class Waiter<Owner> implements Link<Waiter<Owner>> {
  // Not inherited, since calling a base class's constructor slows every borrow that waits.
  readonly value: Waiter<Owner> = this;
  /** Its line, exactly while it is waiting. */
  list: WaitLine<Owner> | undefined = undefined;
  previous: Link<Waiter<Owner>> | undefined = undefined;
  next: Link<Waiter<Owner>> | undefined = undefined;
  /** Rejects too, if it is given a rejected promise. That spares each waiter a second function. */
  resolve: (outcome: object) => void = noop;
  /** Set unless it shares its line's. */
  deadline: Deadline | undefined = undefined;
  /** Set while its line has an `order`. */
  rank: Rank<Waiter<Owner>> | undefined = undefined;

  constructor(
    readonly terms: BorrowTerms,
    /** Its place in the order of arrival across all keys. */
    readonly ticket: number,
    readonly startedAt: number,
  ) {}

  leave(): void {
    this.list?.remove(this);
  }

  get dueAt(): number {
    return this.deadline?.at ?? this.startedAt + this.list!.maxWaitMillis;
  }

  outcome<Lease>(): Promise<Lease> {
    return new Promise((resolve) => (this.resolve = resolve as typeof this.resolve));
  }

  /** Settles ahead of the lease, so that whoever times the wait does not time the borrower's work. */
  ended(): Promise<{ error?: unknown }> {
    const { resolve } = this;
    return new Promise((end) => {
      this.resolve = (outcome) => {
        if (outcome instanceof Promise) outcome.catch((error: unknown) => end({ error }));
        else end({});
        resolve(outcome);
      };
    });
  }
}

/** The waiters of one key, oldest first. No object is earmarked: each goes to whoever is next. */
export class WaitLine<Owner> extends LinkedList<Waiter<Owner>> {
  /** From the first waiter with a priority or a group, until the line is empty. */
  order: FairOrder<Waiter<Owner>> | undefined = undefined;
  /** The waiters at the front have this one limit, so they expire in order and share `deadline`. */
  maxWaitMillis = 0;
  deadline: Deadline | undefined = undefined;
  /** Its place among the lines that have waiters. */
  readonly link: Link<WaitLine<Owner>> = new Link(this);
  /** Its waiters that have no object on its way, when they were last counted. */
  queued = 0;
  /** Its place in a `SlotQueue`, and the waiter that ranks it there. */
  heapIndex = -1;
  needy: Waiter<Owner> | undefined = undefined;

  constructor(readonly owner: Owner) {
    super();
  }

  /** The waiters that could be served now, which those of a group at its cap could not. */
  get demand(): number {
    return this.order ? this.order.demand : this.size;
  }

  /** Who is next once `served` others are. With an `order`, that is not known in advance. */
  next(served = 0): Waiter<Owner> {
    if (this.order) return this.order.first!.item;
    return served === 0 ? (this.first as Waiter<Owner>) : this.at(served)!;
  }
}

/** Each call must take its waiters out of the queue. */
interface QueueListener<Owner> {
  refuse(waiter: Waiter<Owner>, code: 'POOL_TIMEOUT'): void;
  withdraw(waiters: Waiter<Owner>[], reason: unknown): void;
}

/** Who waits, in what order and until when. */
export class WaitQueue<Owner extends { key: string | undefined; incoming: number }> {
  size = 0;
  /** The waiters that have no object on its way, to whom alone the limits on queueing apply. */
  queued = 0;
  nextTicket = 0;
  /** The lines that have waiters. */
  readonly lines = new LinkedList<WaitLine<Owner>>();
  private readonly deadlines = new Deadlines(true);
  private readonly aborts = new AbortWatch<Waiter<Owner>>(this.listener);

  constructor(
    private readonly groups: Groups<Waiter<Owner>>,
    private readonly listener: QueueListener<Owner>,
  ) {}

  /** Unless the waiter leaves in this tick, `watch()` must follow. */
  enter(line: WaitLine<Owner>, terms: BorrowTerms, now: number, millis: number): Waiter<Owner> {
    const waiter = new Waiter<Owner>(terms, this.nextTicket++, now);
    const previous = line.last as Waiter<Owner> | undefined;
    line.append(waiter);
    this.size++;
    this.recount(line);
    if (!previous) this.open(line, now, millis);
    else if (previous.deadline || millis !== line.maxWaitMillis)
      this.setOwnDeadline(waiter, millis);
    if (terms.priority !== 0 || terms.group || line.order) this.groups.rank(line, waiter);
    return waiter;
  }

  watch(waiter: Waiter<Owner>): void {
    const { signal } = waiter.terms;
    if (signal?.aborted) return this.listener.withdraw([waiter], signal.reason);
    this.deadlines.arm(waiter.startedAt);
    if (signal) this.aborts.add(signal, waiter);
  }

  leave(waiter: Waiter<Owner>): void {
    const { rank, deadline, terms } = waiter;
    const line = waiter.list!;
    line.remove(waiter);
    this.size--;
    this.recount(line);
    if (rank) line.order!.delete(rank);
    if (deadline) this.deadlines.cancel(deadline);
    if (terms.signal) this.aborts.delete(terms.signal, waiter);
    if (line.size > 0) return;
    line.order = undefined;
    line.link.leave();
    this.deadlines.cancel(line.deadline!);
  }

  /** Must follow each change to the objects on their way to a line. A plain pool needs no total. */
  recount(line: WaitLine<Owner>): void {
    if (line.owner.key === undefined) return;
    const queued = Math.max(line.size - line.owner.incoming, 0);
    this.queued += queued - line.queued;
    line.queued = queued;
  }

  private open(line: WaitLine<Owner>, now: number, millis: number): void {
    line.maxWaitMillis = millis;
    this.lines.append(line.link);
    this.deadlines.set(
      (line.deadline ??= new Deadline(this.expire.bind(this, line))),
      now + millis,
    );
  }

  private setOwnDeadline(waiter: Waiter<Owner>, millis: number): void {
    waiter.deadline = new Deadline(() => this.listener.refuse(waiter, 'POOL_TIMEOUT'));
    this.deadlines.set(waiter.deadline, waiter.startedAt + millis);
  }

  /** Serving a waiter does not move its line's deadline, so this may find nobody overdue. */
  private expire(line: WaitLine<Owner>, now: number): void {
    for (let waiter; (waiter = line.first?.value) && !waiter.deadline;) {
      if (now < waiter.dueAt) return this.deadlines.set(line.deadline!, waiter.dueAt);
      this.listener.refuse(waiter, 'POOL_TIMEOUT');
    }
  }
}
