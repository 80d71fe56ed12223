import type { AsyncContext } from '../context/async-context.js';
import type { Statement } from './statement.js';
import type { TransactionModes } from './transaction-modes.interface.js';

/** What read replicas add to a lease, whether it is a replica's or the primary's. */
export interface LeaseRoute {
  /**
   * Gives what work outside a transaction must wait for, if the lease has to move to the primary
   * first. `begins` has the modes of the transaction that the work would begin.
   */
  beforeUse(
    context: AsyncContext,
    begins: TransactionModes | undefined,
  ): Promise<unknown> | undefined;
  /** The same for one statement. */
  beforeStatement(statement: Statement): Promise<unknown> | undefined;
  /** `within` has the modes of the statement's transaction, if it is in one. */
  onSend(statement: Statement, within: TransactionModes | undefined): void;
}
