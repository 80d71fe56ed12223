import type { CreateContext, Lease } from 'nestjs-pool/core';

export type Key = string | undefined;

export interface Thing {
  id: number;
  key: Key;
  context: CreateContext;
  /** The number of the step in which the factory handed it over. */
  deliveredInStep: number;
  borrow?: Borrow;
  destroyCall?: HookCall;
  /** It died, was invalidated or failed a hook. */
  isBroken?: boolean;
  /** It has been lent, and not reset since. */
  isDirty?: boolean;
}

export interface HookCall {
  hook: string;
  key: Key;
  thing?: Thing;
  limitAt: number;
  /** A create's. */
  signal?: AbortSignal;
  isDone?: boolean;
  /** When the pool first came to rest after the call had ended. */
  restedAt?: number;
  error?: Error;
}

export interface Borrow {
  key: Key;
  priority: number;
  group?: string;
  /** How many borrows had been started when this one's call returned. */
  queuedBefore: number;
  earliestTimeout: number;
  deadline: number;
  controller: AbortController;
  state: 'waiting' | 'served' | 'rejected';
  lease?: Lease<Thing>;
  thing?: Thing;
  wasEnded?: boolean;
}

/** All that the factory and the borrowers have seen. It knows nothing of the pool's own books. */
export class Ledger {
  readonly things: Thing[] = [];
  readonly calls: HookCall[] = [];
  readonly borrows: Borrow[] = [];
  readonly reportedErrors = new Set<unknown>();
  readonly listenerErrors: Error[] = [];
  readonly violations: string[] = [];
  step = 0;
  /** Calls that may make an object without borrowing it. */
  additions = 0;
  /** The calls of `addObject()` that have not settled. */
  pendingAdditions = 0;
  /** Creates that a pause overtook. Their failure costs no waiter, so each may be made again. */
  pausedCreates = 0;
  closing: 'no' | 'started' | 'settled' = 'no';
  closeDeadline = Infinity;
  isPaused = false;
  /** Whether a cap has ever been lowered. */
  hasShrunk = false;
  permits = Infinity;

  check(holds: unknown, promise: string, otherwise: string) {
    if (!holds) this.violations.push(`${promise}: ${otherwise} (step ${this.step})`);
  }

  /** Whether the pool has stopped waiting for this call, or may have. */
  isOutlived({ hook, limitAt, signal }: HookCall) {
    const now = performance.now();
    if (now >= limitAt || signal?.aborted) return true;
    if (hook === 'create') return this.closing !== 'no';
    return hook !== 'destroy' && now >= this.closeDeadline;
  }

  isRunning(call: HookCall) {
    return !call.isDone && !this.isOutlived(call);
  }

  running() {
    return this.calls.filter((call) => this.isRunning(call));
  }

  isGone({ destroyCall }: Thing) {
    return !!destroyCall && !this.isRunning(destroyCall);
  }

  isOpen(borrow: Borrow | undefined) {
    return !!borrow?.lease && !borrow.wasEnded && !borrow.lease.signal.aborted;
  }

  waiting() {
    return this.borrows.filter(({ state }) => state === 'waiting');
  }

  /** One key for each slot in use. An object that came after its create was given up has none. */
  slots(): Key[] {
    return [
      ...this.running().filter(({ hook }) => hook === 'create'),
      ...this.things.filter((thing) => !this.isGone(thing) && !thing.context.signal.aborted),
    ].map(({ key }) => key);
  }

  /** The objects that are alive, and in the hands of neither a borrower nor a hook. */
  resting() {
    const busy = new Set(this.running().map(({ thing }) => thing));
    return this.things.filter(
      (thing) => !thing.destroyCall && !this.isOpen(thing.borrow) && !busy.has(thing),
    );
  }
}
