import type { Cancellation } from '../../context/cancellation.js';
import type { StatementQueue } from '../statement-queue.js';
import type { Transaction } from '../transaction.js';

/** A test's fake has no queue until it needs one. */
function errorOn(queue: StatementQueue | undefined, cancellation: Cancellation) {
  return cancellation.errorFor(queue?.shared?.pool, queue?.connection.runningStatement);
}

/** Has a new transaction roll back as soon as the call that begins it is cancelled. */
export function cancelWith(cancellation: Cancellation, transaction: Transaction): void {
  const { queue } = transaction;
  const makeError = (text?: string) => cancellation.errorFor(queue.shared?.pool, text);
  const link = cancellation.onCancel(() => {
    // Its statement may have come from a callback that has lost the call's context.
    if (transaction.isOpen && queue.isOpen(transaction)) queue.cancelRunning(makeError);
    transaction.cancel(makeError);
  });
  transaction.whenClosed(() => link.leave());
}

/** Settles as `work` does, but rejects as soon as the call is cancelled. */
export function untilCancelled<Result>(
  cancellation: Cancellation | undefined,
  queue: StatementQueue | undefined,
  work: () => Result | Promise<Result>,
): Result | Promise<Result> {
  if (!cancellation) return work();
  return new Promise((resolve, reject) => {
    if (cancellation.isCancelled) return reject(errorOn(queue, cancellation));
    const link = cancellation.onCancel(() => reject(errorOn(queue, cancellation)));
    void new Promise<Result>((settle) => settle(work()))
      .then(resolve, reject)
      .finally(() => link.leave());
  });
}
