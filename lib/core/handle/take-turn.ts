import { AsyncLocalStorage } from 'node:async_hooks';
import { DONE, noop } from '../utils/promises.js';
import { handleBehind } from './lease-handle.js';

interface Line {
  /** Settles when everyone now in line has finished. */
  end: Promise<unknown>;
}

/** One caller's exclusive use of an object. Its own callees line up inside it. */
interface Turn extends Line {
  readonly subject: object;
  isOpen: boolean;
}

const currentTurns = new AsyncLocalStorage<readonly Turn[]>();
const outermostLines = new WeakMap<object, Line>();

function lineFor(subject: object, turns: readonly Turn[]): Line {
  const line = turns.findLast((turn) => turn.subject === subject) ?? outermostLines.get(subject);
  if (line) return line;
  const first = { end: DONE };
  outermostLines.set(subject, first);
  return first;
}

/** Runs `work` when no other work that lined up for `subject` is running. Re-entrant. */
export function lineUp<Result>(
  subject: object,
  work: () => Result | PromiseLike<Result>,
): Promise<Result> {
  const turns = currentTurns.getStore()?.filter(({ isOpen }) => isOpen) ?? [];
  const line = lineFor(subject, turns);
  const turn: Turn = { subject, isOpen: true, end: DONE };

  const result = line.end.then(() => currentTurns.run([...turns, turn], work));
  line.end = result.then(noop, noop).then(() => {
    turn.isOpen = false;
    // Callees that were not awaited are still part of this turn.
    return turn.end;
  });
  return result;
}

/** Lines up for the lease behind `handle`, and keeps that lease until `work` is done. */
export function takeTurn<Result>(
  handle: object,
  work: () => Result | PromiseLike<Result>,
): Promise<Result> {
  const behind = handleBehind(handle);
  const result = lineUp(behind?.proxy ?? handle, work);
  behind?.pendingWork?.holdUntil(result);
  return result;
}
