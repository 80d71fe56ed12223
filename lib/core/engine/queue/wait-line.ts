import type { CallSite } from '../../utils/call-site.js';
import type { Deadline } from '../../utils/deadlines.js';
import { type Link, LinkedList } from '../../utils/linked-list.js';
import type { FairOrder, Rank } from './fair-order.js';

const SEARCHED = 32;

/** What few waiters have. With a long queue, the collector's time goes on a waiter's bytes. */
export class WaiterExtras<Owner> {
  site: CallSite | undefined = undefined;
  signal: AbortSignal | undefined = undefined;
  /** Set unless it shares its line's. */
  deadline: Deadline | undefined = undefined;
  /** Set while its line has a `FairOrder`. */
  rank: Rank<Waiter<Owner>> | undefined = undefined;
}

/** A borrow that has not been served yet. It is its own link in its line. */
export class Waiter<Owner> implements Link<Waiter<Owner>> {
  // Not inherited, since calling a base class's constructor slows every borrow that waits.
  readonly value: Waiter<Owner> = this;
  list: LinkedList<Waiter<Owner>> | undefined = undefined;
  previous: Link<Waiter<Owner>> | undefined = undefined;
  next: Link<Waiter<Owner>> | undefined = undefined;
  extras: WaiterExtras<Owner> | undefined = undefined;

  constructor(
    /** Rejects too, if it is given a rejected promise. */
    public resolve: (outcome: object) => void,
    /** Its place in the order of arrival across all keys. */
    readonly ticket: number,
    readonly startedAt: number,
    readonly holder: string | undefined,
  ) {}

  leave(): void {
    this.list?.remove(this);
  }

  /** Set exactly while it is waiting. */
  get line(): WaitLine<Owner> | undefined {
    return this.list as WaitLine<Owner> | undefined;
  }

  get priority(): number {
    return this.extras?.rank?.priority ?? 0;
  }

  get group(): string | undefined {
    return this.extras?.rank?.lane.group?.name;
  }

  withExtras(): WaiterExtras<Owner> {
    return (this.extras ??= new WaiterExtras());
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
  link: Link<WaitLine<Owner>> | undefined = undefined;

  /** Its waiters that have no object on its way, when they were last counted. */
  queued = 0;
  /** Its place in a `SlotQueue`, and the waiter's priority and ticket that rank it there. */
  heapIndex = -1;
  slotPriority = 0;
  slotTicket = 0;

  constructor(readonly owner: Owner) {
    super();
  }

  /** The waiters that could be served now, which those of a group at its cap could not. */
  get demand(): number {
    return this.order ? this.order.demand : this.size;
  }

  /** Needs a `demand`. */
  get next(): Waiter<Owner> {
    return this.order ? this.order.first!.item : (this.first as Waiter<Owner>);
  }

  /** Who is next once `skipped` are served. With priorities or groups, that is not known in advance. */
  nextAfter(skipped: number): Waiter<Owner> {
    return this.order ? this.next : this.at(skipped)!;
  }

  /** Who is to make way for a newcomer in a full queue, if anyone. */
  displacedBy(priority: number, group: string | undefined): Waiter<Owner> | undefined {
    return this.lastBelow(priority) ?? this.lastOfLongerGroup(priority, group);
  }

  /** A group that has filled the queue has waiters near its end, so the search can stop there. */
  private lastOfLongerGroup(priority: number, group: string | undefined) {
    if (!this.order && !group) return undefined;
    const lengthOf = (name?: string) => this.order?.lengthOf(name) ?? (name ? 0 : this.size);
    const own = lengthOf(group);
    for (let link = this.last, left = SEARCHED; link && left > 0; link = link.previous, left--) {
      if (link.value.priority <= priority && lengthOf(link.value.group) > own + 1)
        return link.value;
    }
    return undefined;
  }

  /** The newest of the waiters with the lowest priority, if that is below `priority`. */
  private lastBelow(priority: number): Waiter<Owner> | undefined {
    const lowest = this.order?.lowestPriority ?? 0;
    if (lowest >= priority) return undefined;
    let found: Waiter<Owner> | undefined;
    for (let link = this.last; link && found?.priority !== lowest; link = link.previous) {
      if (!found || link.value.priority < found.priority) found = link.value;
    }
    if (found && this.order) this.order.lowestPriority = found.priority;
    return found && found.priority < priority ? found : undefined;
  }
}
