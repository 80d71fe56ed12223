import type { Scope } from './scope.js';
import {
  describeParty,
  type Party,
  type Place,
  type Turn,
  BranchQueue,
} from '../sql/branch-queue.js';

/** A turn that has been granted. Its holder runs with `turns` in its scope, and then calls `end()`. */
export interface HeldTurn {
  readonly turns: readonly Turn[];
  end(this: void): void;
}

const outermostLines = new WeakMap<object, BranchQueue>();
/** What to do once the callees of a turn that has ended have all had theirs. */
const afterLast = new WeakMap<BranchQueue, () => void>();

function lineFor(subject: object, turns: readonly Turn[], place: Place | undefined): BranchQueue {
  const own = turns.findLast((turn) => turn.subject === subject)?.line;
  if (own) return own;
  if (!outermostLines.has(subject)) outermostLines.set(subject, new BranchQueue(place));
  return outermostLines.get(subject)!;
}

function passOn(line: BranchQueue): void {
  line.unblock();
  const next = line.shift();
  if (next) next.start();
  else afterLast.get(line)?.();
}

/** Resolves when nobody else has a turn on `subject`. Re-entrant, and bounded by the party's limit. */
export function takeTurn(
  subject: object,
  scope: Scope,
  party: Party,
  place?: Place,
): Promise<HeldTurn> {
  const outer = scope.turns?.filter(({ isOpen }) => isOpen) ?? [];
  const line = lineFor(subject, outer, place);
  const turn: Turn = { subject, line: new BranchQueue(place), isOpen: true };

  function end(): void {
    turn.isOpen = false;
    // Callees that were not awaited are still part of this turn.
    if (turn.line.isBlocked) afterLast.set(turn.line, () => passOn(line));
    else passOn(line);
  }

  return new Promise((resolve, refuse) => {
    const start = () => {
      line.block(() => `the turn of ${describeParty(party)}`);
      resolve({ turns: [...outer, turn], end });
    };
    if (line.isBlocked) line.push({ party, start, refuse });
    else start();
  });
}
