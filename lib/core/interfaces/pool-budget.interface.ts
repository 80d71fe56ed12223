/** A cap that several pools share, such as the instances of one app. It grants each pool permits. */
export interface PoolBudget {
  /** Called once, as a pool is made. That pool makes no object until it is given permits. */
  join(pool: BudgetedPool): BudgetMember;
}

/** What a budget sees of a pool. */
export interface BudgetedPool {
  readonly name: string;
  usage(): BudgetUsage;
  /**
   * Sets how many objects the pool may have. If it has more, idle ones are destroyed now and lent
   * ones as they return, so their permits stay in use until `usage().size` has fallen.
   */
  setPermits(permits: number): void;
  /** Takes the objects above the permits from their holders, and destroys them. */
  revokeExcess(): void;
  /** Writes to the pool's log. */
  warn(message: string): void;
}

export interface BudgetUsage {
  /** The permits in use: objects being made, idle, lent and being destroyed. */
  size: number;
  /** How many objects its borrowers could use now, holders and waiters together, within its own caps. */
  demand: number;
  /** That, and those it would like to keep ready, as for `minIdle`. Merely idle ones do not count. */
  desired: number;
  /** Its loans so far, which shows use between two samples. */
  borrowedCount: number;
}

/** One pool's part in a budget. Only `refresh()` may fail. */
export interface BudgetMember {
  /**
   * A permit has fallen out of use, or the pool lacks one. It is called before the pool acts on the
   * change, as often as once for each borrow that waits, and may call `setPermits()`.
   */
  usageChanged(): void;
  /**
   * Resolves when the budget has answered the present usage, or has failed to. Rejects only for a
   * fault that no retry can mend, such as a wrong password.
   */
  refresh(): Promise<void>;
  status(): BudgetStatus;
  /** The pool has closed, and every object is destroyed. Gives back its permits. */
  leave(): Promise<void>;
}

export interface BudgetStatus {
  name: string;
  /** The cap on all members together. */
  maxTotal: number;
  /** The permits that this pool holds. */
  held: number;
  /** The permits that all members held, when last heard. */
  total: number;
  /** Whether the budget's store answered the last time that it was asked. */
  reachable: boolean;
  /** Why it did not. */
  error?: string;
  /** The members that hold the most, when last heard. It may be cut short. */
  members: { id: string; held: number }[];
}
