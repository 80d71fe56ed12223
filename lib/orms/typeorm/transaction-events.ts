import type { OrmLink } from '../common/orm-link.js';
import type { OuterTransaction } from '../common/outer-transaction.js';
import { withProperty } from '../common/with-property.js';
import type { QueryRunner } from './typeorm.interface.js';

const WRITES = ['Insert', 'Update', 'Remove', 'SoftRemove', 'Recover'];

/**
 * Has a runner that writes inside one of the pool's transactions tell its subscribers of that one's
 * outcome, once, in place of its own `COMMIT`, which was never sent.
 */
export function deferTransactionEvents(runner: QueryRunner, link: OrmLink): void {
  const { broadcaster } = runner;
  const broadcast = broadcaster.broadcast.bind(broadcaster);
  let joined: OuterTransaction | undefined;
  let isEnlisted = false;

  function enlist(transaction: OuterTransaction): void {
    if (isEnlisted) return;
    isEnlisted = true;
    const announce = (event: string) => () => {
      isEnlisted = false;
      return whileUsable(runner, () => broadcast(event));
    };
    transaction.afterCommit(announce('AfterTransactionCommit'));
    transaction.afterRollback(announce('AfterTransactionRollback'));
  }

  broadcaster.broadcast = (event, ...args) => {
    if (event === 'BeforeTransactionStart') joined = link.transaction();
    const isEnd = event === 'AfterTransactionCommit' || event === 'AfterTransactionRollback';
    // A rollback to a savepoint has really happened, and leaves the runner active.
    const isReal = event === 'AfterTransactionRollback' && runner.isTransactionActive;
    if (!joined || !isEnd || isReal) return broadcast(event, ...args);
    return Promise.resolve(enlist(joined));
  };

  // Unlike save(), a call such as insert() begins no transaction of its own.
  for (const write of WRITES) {
    const name = `broadcastAfter${write}Event` as const;
    const tell = broadcaster[name]!.bind(broadcaster);
    broadcaster[name] = (...args) => {
      const transaction = runner.isTransactionActive ? undefined : link.transaction();
      if (!transaction) return tell(...args);
      enlist(transaction);
      return withProperty(runner, 'isTransactionActive', true, () => tell(...args));
    };
  }
}

/** Subscribers know a transaction by its runner and may query through it, so it is opened again. */
async function whileUsable(runner: QueryRunner, work: () => Promise<void>): Promise<void> {
  if (!runner.isReleased) return work();
  runner.isReleased = false;
  runner.databaseConnection = runner.databaseConnectionPromise = undefined;
  try {
    await work();
  } finally {
    await runner.release();
  }
}
