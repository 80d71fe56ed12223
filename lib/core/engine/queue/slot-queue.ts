import { Heap } from '../../utils/heap.js';
import type { WaitLine } from './wait-line.js';

const goesFirst = <Owner>(line: WaitLine<Owner>, priority: number, ticket: number) =>
  (priority - line.slotPriority || line.slotTicket - ticket) < 0;

/** The keys that need a new object, by the priority and then the age of the waiter that it is for. */
export class SlotQueue<Owner> {
  private readonly heap = new Heap<WaitLine<Owner>>((a, b) =>
    goesFirst(a, b.slotPriority, b.slotTicket),
  );

  get first(): WaitLine<Owner> | undefined {
    return this.heap.first;
  }

  /** `incoming` of the line's waiters have an object on its way already. */
  set(line: WaitLine<Owner>, incoming: number): void {
    ({ priority: line.slotPriority, ticket: line.slotTicket } = line.nextAfter(incoming));
    this.heap.set(line);
  }

  delete(line: WaitLine<Owner>): void {
    this.heap.delete(line);
  }

  /** Another key's line, if its waiter goes before the one that follows `served` in this line. */
  rivalOf(line: WaitLine<Owner>, served: number): WaitLine<Owner> | undefined {
    const { first } = this;
    if (!first || first === line) return undefined;
    const { priority, ticket } = line.nextAfter(served);
    return goesFirst(first, priority, ticket) ? first : undefined;
  }
}
