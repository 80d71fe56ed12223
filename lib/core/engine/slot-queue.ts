import { Heap } from '../utils/heap.js';
import type { Waiter, WaitLine } from './wait-queue.js';

const goesFirst = <Owner>(a: Waiter<Owner>, b: Waiter<Owner>) =>
  (b.terms.priority - a.terms.priority || a.ticket - b.ticket) < 0;

/** The keys that need a new object, by the priority and then the age of the waiter that it is for. */
export class SlotQueue<Owner> extends Heap<WaitLine<Owner>> {
  constructor() {
    super((a, b) => goesFirst(a.needy!, b.needy!));
  }

  /** With no `waiter`, the line needs no slot. */
  rank(line: WaitLine<Owner>, waiter: Waiter<Owner> | undefined): void {
    line.needy = waiter;
    if (waiter) this.set(line);
    else this.delete(line);
  }

  /** Another key's line, if its waiter goes before the one that follows `served` in this line. */
  rivalOf(line: WaitLine<Owner>, served: number): WaitLine<Owner> | undefined {
    const { first } = this;
    if (!first || first === line) return undefined;
    return goesFirst(first.needy!, line.next(served)) ? first : undefined;
  }
}
