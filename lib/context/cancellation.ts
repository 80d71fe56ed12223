import type { AnyPool } from '../core/base-generic-object-pool.js';
import { type Cancelled, cancelledError } from '../core/errors/cancelled-error.js';
import type { PoolError } from '../core/errors/pool.error.js';
import { detached } from '../core/utils/detached.js';
import { Link, LinkedList } from '../core/utils/linked-list.js';

type Listener = () => void;

/**
 * Whether the work of a cancellable call is still wanted. The code that the call runs inherits it.
 * Cancelling a call cancels its callees, and never its caller.
 */
export class Cancellation {
  private readonly parent: Cancellation | undefined;
  private readonly link = new Link<Listener | Cancellation>(this);
  private readonly dependents = new LinkedList<Listener | Cancellation>();
  /** Shared with the callees, so that a pool counts them all as one. */
  private outcome: (Cancelled & { readonly countedBy: Set<AnyPool> }) | undefined;
  private hasEnded = false;
  private readonly endListeners: (() => void)[] = [];

  constructor(parent: Cancellation | undefined) {
    this.parent = parent?.current;
    this.outcome = this.parent?.outcome;
    this.parent?.dependents.append(this.link);
  }

  /** What governs work that inherited this one. Work that outlives its call falls to the caller's. */
  get current(): Cancellation | undefined {
    if (!this.hasEnded) return this;
    let { parent } = this;
    while (parent?.hasEnded) parent = parent.parent;
    return parent;
  }

  get isCancelled(): boolean {
    return this.current?.outcome !== undefined;
  }

  /** Whether a statement, a borrow or a callee is under way that a cancel would stop. */
  get hasWork(): boolean {
    return !!this.dependents.first;
  }

  /** Calls `listener` if it is cancelled from now on, unless the link has been told to `leave()`. */
  onCancel(listener: Listener): { leave(): void } {
    const link = new Link<Listener | Cancellation>(listener);
    this.current?.dependents.append(link);
    return link;
  }

  whenEnded(listener: () => void): void {
    this.endListeners.push(listener);
  }

  cancel(cancelled: Cancelled): void {
    if (this.outcome || this.hasEnded) return;
    const outcome = { ...cancelled, countedBy: new Set<AnyPool>() };
    const listeners: Listener[] = [];
    const reached: Cancellation[] = [this];
    // All are marked first, or a connection that one listener frees could start a callee's statement.
    for (const each of reached) {
      each.outcome ??= outcome;
      for (let link; (link = each.dependents.first); link.leave()) {
        if (link.value instanceof Cancellation) reached.push(link.value);
        else listeners.push(link.value);
      }
    }
    detached(() => listeners.forEach((listener) => listener()));
  }

  /** The call is over. If it was cancelled, the work that it left behind stays so. */
  end(): void {
    this.link.leave();
    for (const listener of this.endListeners.splice(0)) listener();
    if (this.outcome) return;
    this.hasEnded = true;
    const heir = this.current;
    for (let link; (link = this.dependents.first);) {
      if (heir) heir.dependents.append(link);
      else link.leave();
    }
  }

  /** The error for work that was stopped or refused. A new one each time, as ORMs write into them. */
  errorFor(pool: AnyPool | undefined, statement?: string): PoolError {
    const outcome = this.current!.outcome!;
    if (pool && !outcome.countedBy.has(pool)) {
      outcome.countedBy.add(pool);
      pool.internals.reportCancel(outcome);
    }
    return cancelledError(pool?.name, outcome, statement);
  }
}
