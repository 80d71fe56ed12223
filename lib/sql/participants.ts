import type { Caller } from '../context/caller.js';
import { startTimer } from '../core/utils/detached.js';

export interface Participant extends Caller {
  /** Has it give up the lease, which it may never do by itself. */
  abandon?(): void;
}

/** The calls, the ORMs' transactions and the savepoints that a transaction's commit waits for. */
export class Participants {
  private readonly members = new Set<Participant>();
  private onLast: (() => void) | undefined = undefined;

  get first(): Caller | undefined {
    return this.members.values().next().value;
  }

  add(participant: Participant): void {
    this.members.add(participant);
  }

  delete(participant: Caller): void {
    this.members.delete(participant);
    if (this.members.size === 0) this.stopWaiting();
  }

  /** Resolves to `true` when the last has left or nobody need wait, and to `false` after `millis`. */
  left(millis: number): Promise<boolean> {
    return new Promise((resolve) => {
      const timer = startTimer(() => resolve(false), Math.max(0, millis), true);
      this.onLast = () => {
        clearTimeout(timer);
        resolve(true);
      };
    });
  }

  abandon(): void {
    for (const participant of this.members) participant.abandon?.();
  }

  stopWaiting(): void {
    this.onLast?.();
    this.onLast = undefined;
  }
}
