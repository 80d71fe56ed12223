import { AsyncResource } from 'node:async_hooks';
import { contextStorage, currentContext, holderIn } from '../../context/async-context.js';
import type { AnyPool } from '../../core/base-generic-object-pool.js';
import { describeError } from '../../core/utils/text.js';
import { type SqlContext, withoutTransactions } from '../../sql/transaction-context.js';
import type { Transaction } from '../../sql/transaction.js';

type Hook = () => unknown;
type HookRunner = (holder: string | undefined, hook: Hook) => void;

const runners = new WeakMap<AnyPool, HookRunner>();

/** Has an app run the ORMs' hooks as it runs its own, so that its shutdown waits for them. */
export function runOrmHooksWith(pool: AnyPool, runner: HookRunner): void {
  runners.set(pool, runner);
}

/** One of the pool's transactions, as an ORM that has joined it sees it. */
export class OuterTransaction {
  constructor(
    private readonly pool: AnyPool,
    private readonly transaction: Transaction,
  ) {}

  afterCommit(hook: Hook): void {
    this.afterEnd(true, hook);
  }

  afterRollback(hook: Hook): void {
    this.afterEnd(false, hook);
  }

  /** Calls `hook` outside the transaction, once the outermost level has ended with that outcome. */
  private afterEnd(isCommitted: boolean, hook: Hook): void {
    const { transaction } = this;
    const context: SqlContext = currentContext();
    const transactions = withoutTransactions(context.transactions, transaction.poolKey!);
    const outside = { ...context, transactions, cancellation: undefined };
    const run = AsyncResource.bind(() => contextStorage.run(outside, () => this.run(hook)));
    const onClosed = () => transaction.isCommitted === isCommitted && queueMicrotask(run);
    if (transaction.root.isClosed) onClosed();
    else transaction.root.whenClosed(onClosed);
  }

  private run(hook: Hook): void {
    const { pool } = this;
    const runner = runners.get(pool);
    if (runner) return runner(holderIn(currentContext()), hook);
    new Promise((resolve) => resolve(hook())).catch((error: unknown) =>
      pool.internals.warn('AFTER_COMMIT_FAILED', `an ORM's hook failed: ${describeError(error)}`),
    );
  }
}
