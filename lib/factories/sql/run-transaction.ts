import { pinHandle } from '../../core/handle/lease-handle.js';
import { takeTurn } from '../../core/handle/take-turn.js';
import { fenced } from './fence.js';
import type { Queryable, SqlDialect } from './sql-dialect.interface.js';
import { TransactionLevel } from './transaction-level.js';

/** Runs `work` in the lease's turn, at a moment when a new level may be opened. */
export async function whenLevelMayOpen<R>(db: Queryable, work: () => Promise<R>): Promise<R> {
  for (;;) {
    const attempt = await takeTurn(db, async () => {
      const sibling = TransactionLevel.sibling(db);
      return sibling ? { sibling } : { result: await work() };
    });
    if (!attempt.sibling) return attempt.result;
    // Outside the turn, because the sibling's own callees may need it.
    await attempt.sibling;
  }
}

export async function runTransaction<T extends Queryable, R>(
  handle: T,
  dialect: SqlDialect<T>,
  work: (db: T) => R | PromiseLike<R>,
): Promise<R> {
  const db = pinHandle(handle);
  return whenLevelMayOpen(db, async () => {
    const level = new TransactionLevel(db, dialect);
    await level.begin();

    // The ending takes a turn too, behind any nested transaction that `work` did not wait for.
    let result: R;
    try {
      result = await fenced(db, () => work(db));
    } catch (error) {
      await takeTurn(db, () => level.rollback()).catch(() => {});
      throw error;
    }
    await takeTurn(db, () => level.commit());
    return result;
  });
}
