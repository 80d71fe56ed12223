import type { DestroyReason } from '../../core/interfaces/pooled-object-factory.interface.js';

const EXPLANATIONS: Partial<Record<DestroyReason, string>> = {
  abandoned: ', because its lease was revoked or outlived removeAbandonedTimeout',
  closed: ', because the pool is closing',
};

/** What the queries of a connection reject with when the pool destroys it. */
export function interruptedError(reason: DestroyReason): Error {
  return new Error(`The pool closed this connection during a query${EXPLANATIONS[reason] ?? ''}.`);
}
