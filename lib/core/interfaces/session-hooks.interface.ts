/** Gives each borrower the session that it wants, such as a tenant's settings. */
export interface SessionHooks<T extends object, Wanted = unknown> {
  /** Runs in the borrower's context, at every loan and whenever a call would join one. */
  wanted(): Wanted;
  /** A call joins a lease or a transaction only if it wants the same session. */
  same(one: Wanted, other: Wanted): boolean;
  /** Runs before the borrower gets the object. If it fails, the object is destroyed. */
  apply(object: T, wanted: Wanted): Promise<unknown> | undefined;
}
