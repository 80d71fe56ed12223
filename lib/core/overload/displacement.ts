import type { BorrowTerms } from '../engine/borrow-terms.js';
import type { Waiter, WaitLine } from '../engine/wait-queue.js';

const SEARCHED = 32;

/** Who is to make way for a newcomer in a full queue, if anyone. */
export function displacedBy<Owner>(
  line: WaitLine<Owner>,
  newcomer: BorrowTerms,
): Waiter<Owner> | undefined {
  return lastBelow(line, newcomer.priority) ?? lastOfLongerGroup(line, newcomer);
}

/** The newest of the waiters with the lowest priority, if that is below `priority`. */
function lastBelow<Owner>({ order, last }: WaitLine<Owner>, priority: number) {
  const lowest = order?.lowestPriority ?? 0;
  if (lowest >= priority) return undefined;
  let found: Waiter<Owner> | undefined;
  for (let link = last; link && found?.terms.priority !== lowest; link = link.previous) {
    if (!found || link.value.terms.priority < found.terms.priority) found = link.value;
  }
  if (found && order) order.lowestPriority = found.terms.priority;
  return found && found.terms.priority < priority ? found : undefined;
}

/** A group that has filled the queue has waiters near its end, so the search can stop there. */
function lastOfLongerGroup<Owner>({ order, last, size }: WaitLine<Owner>, newcomer: BorrowTerms) {
  if (!order && !newcomer.group) return undefined;
  const lengthOf = (name?: string) => order?.lengthOf(name) ?? (name ? 0 : size);
  const own = lengthOf(newcomer.group);
  for (let link = last, left = SEARCHED; link && left > 0; link = link.previous, left--) {
    const { priority, group } = link.value.terms;
    if (priority <= newcomer.priority && lengthOf(group) > own + 1) return link.value;
  }
  return undefined;
}
