import type { Partition, Slot, Slots } from '../engine/slots.js';
import { type Deadline, Deadlines } from '../utils/deadlines.js';

const FIRST_PAUSE_MILLIS = 50;
/** After this many times `createBackoffMillis`, a create may have hung and another may start. */
const PATIENCE = 2;
/** A failure that comes faster than this is an answer, and not the network's silence. */
const ANSWER_MILLIS = 1000;

interface Attempt {
  readonly serial: number;
  readonly startedAt: number;
  /** Waiters with a lower ticket had asked before it began. */
  readonly ticket: number;
  readonly isCancellable: boolean;
  /** Unset once it has stalled. */
  patience: Deadline | undefined;
}

interface Attempter<T extends object> {
  readonly queue: { readonly nextTicket: number };
  readonly lifecycle: { cancelCreate(slot: Slot<T>, error: Error): void };
  /** The key may now make another attempt. */
  dispatch(partition: Partition<T>): void;
}

class KeyState<T extends object> {
  /** From the start of a create until its object is first ready. Oldest first. */
  readonly attempts = new Map<Slot<T>, Attempt>();
  stalled = 0;
  isFailing = false;
  wasAnswered = false;
  pauseMillis = 0;
  pause: Deadline | undefined = undefined;
  /** The serial of the newest attempt that succeeded, and the ticket of the newest that failed. */
  succeeded = -1;
  failedTicket = 0;
}

/** While a key's creates fail or hang, lets it make one attempt at a time, with a growing pause. */
export class CreateBackoff<T extends object> {
  /** Off unless positive. */
  maxPauseMillis = -1;
  /** The keys that have stalled attempts. */
  readonly stalling = new Set<Partition<T>>();
  private readonly states = new WeakMap<Partition<T>, KeyState<T>>();
  private readonly deadlines = new Deadlines();
  private nextSerial = 0;

  constructor(
    private readonly slots: Slots<T>,
    private readonly pool: Attempter<T>,
  ) {}

  get patienceMillis(): number {
    return this.maxPauseMillis > 0 ? PATIENCE * this.maxPauseMillis : Infinity;
  }

  isFailing(partition: Partition<T>): boolean {
    return this.maxPauseMillis > 0 && !!this.states.get(partition)?.isFailing;
  }

  mayAttempt(partition: Partition<T>): boolean {
    if (!this.isFailing(partition)) return true;
    const { pause, attempts, stalled } = this.states.get(partition)!;
    return !pause && attempts.size === stalled;
  }

  /** Whether the backend refuses new objects while the old ones work, as at its connection limit. */
  isAtLimit(partition: Partition<T>): boolean {
    const state = this.states.get(partition)!;
    if (!this.isFailing(partition) || !state.wasAnswered) return false;
    return partition.size - partition.leaving > state.attempts.size;
  }

  begin(slot: Slot<T>, isCancellable: boolean): void {
    if (this.maxPauseMillis < 0) return;
    const state = this.states.get(slot.partition) ?? new KeyState();
    const [serial, startedAt] = [this.nextSerial++, performance.now()];
    const ticket = this.pool.queue.nextTicket;
    const patience = this.watch(slot, state);
    state.attempts.set(slot, { serial, startedAt, ticket, isCancellable, patience });
    this.states.set(slot.partition, state);
  }

  /** Returns the stalled attempts that began earlier, which are now known to have hung. */
  succeed(slot: Slot<T>): Slot<T>[] {
    const state = this.states.get(slot.partition)!;
    const attempt = this.forget(slot);
    if (!attempt) return [];
    this.endPause(slot.partition, state);
    Object.assign(state, { isFailing: false, pauseMillis: 0 });
    state.succeeded = Math.max(state.succeeded, attempt.serial);
    const hung: Slot<T>[] = [];
    for (const [other, its] of state.attempts) {
      if (its.patience) continue;
      if (its.serial < attempt.serial && canCancel(other, its)) hung.push(other);
      its.patience = this.watch(other, state);
      this.countStalled(slot.partition, state, -1);
    }
    return hung;
  }

  /**
   * Returns the ticket below which waiters are to be refused, or `undefined` if the attempt began
   * with no back-off. Nobody is refused while another object of the key may yet serve them.
   */
  fail(slot: Slot<T>, hasTimedOut: boolean): number | undefined {
    const { partition } = slot;
    const state = this.states.get(partition)!;
    const attempt = this.forget(slot);
    if (!attempt || this.maxPauseMillis < 0) return undefined;
    if (attempt.serial < state.succeeded) return 0;
    state.isFailing = true;
    state.wasAnswered = !hasTimedOut && performance.now() - attempt.startedAt < ANSWER_MILLIS;
    state.failedTicket = Math.max(state.failedTicket, attempt.ticket);
    if (!state.pause) this.startPause(partition, state);
    const others = partition.size - partition.leaving - state.stalled - 1;
    return others > 0 ? 0 : state.failedTicket;
  }

  /** Ends an attempt with no verdict. */
  forget(slot: Slot<T>): Attempt | undefined {
    const state = this.states.get(slot.partition);
    const attempt = state?.attempts.get(slot);
    if (!attempt) return undefined;
    state!.attempts.delete(slot);
    if (attempt.patience) this.deadlines.cancel(attempt.patience);
    else this.countStalled(slot.partition, state!, -1);
    return attempt;
  }

  /** A stalled attempt whose slot may be taken. A key's oldest is spared, as it may be merely slow. */
  expendable(partition: Partition<T>): Slot<T> | undefined {
    if (!this.stalling.has(partition)) return undefined;
    const [, ...newer] = this.states.get(partition)!.attempts;
    return newer.find(([slot, attempt]) => !attempt.patience && canCancel(slot, attempt))?.[0];
  }

  /** Frees a slot that `partition` could use, if a hung create has one. */
  makeRoom(partition: Partition<T>): boolean {
    if (this.stalling.size === 0) return false;
    let slot = this.expendable(partition);
    if (partition.size < partition.maxTotal) {
      for (const other of this.stalling) slot ??= this.expendable(other);
    }
    if (slot) this.cancel(slot);
    return !!slot;
  }

  cancel(slot: Slot<T>): void {
    const error = new Error('create() got no answer, and was given up for a newer attempt');
    if (slot.state === 'creating') this.pool.lifecycle.cancelCreate(slot, error);
  }

  /** Ends every pause and all patience, so that no timer is left. */
  stop(): void {
    this.maxPauseMillis = -1;
    this.deadlines.expireUntil(Infinity);
  }

  private watch(slot: Slot<T>, state: KeyState<T>): Deadline {
    return this.deadlines.start(this.patienceMillis, () => {
      const attempt = state.attempts.get(slot)!;
      attempt.patience = undefined;
      this.countStalled(slot.partition, state, 1);
      if (attempt.serial > state.succeeded)
        Object.assign(state, { isFailing: true, wasAnswered: false });
      if (this.slots.isIncoming(slot)) this.slots.toUnclaimed(slot);
      this.pool.dispatch(slot.partition);
    });
  }

  private countStalled(partition: Partition<T>, state: KeyState<T>, change: number): void {
    state.stalled += change;
    if (state.stalled > 0) this.stalling.add(partition);
    else this.stalling.delete(partition);
  }

  private startPause(partition: Partition<T>, state: KeyState<T>): void {
    state.pauseMillis = Math.min(state.pauseMillis * 2 || FIRST_PAUSE_MILLIS, this.maxPauseMillis);
    this.slots.pin(partition, true);
    // The jitter keeps instances from all coming back at once.
    state.pause = this.deadlines.start(state.pauseMillis * (1 - Math.random() / 2), () => {
      this.endPause(partition, state);
      this.pool.dispatch(partition);
    });
  }

  private endPause(partition: Partition<T>, state: KeyState<T>): void {
    if (state.pause) this.deadlines.cancel(state.pause);
    state.pause = undefined;
    this.slots.pin(partition, false);
  }
}

function canCancel<T extends object>(slot: Slot<T>, attempt: Attempt): boolean {
  return attempt.isCancellable && slot.state === 'creating';
}
