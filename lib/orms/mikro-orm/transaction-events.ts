import { PoolError } from '../../core/index.js';
import { describePool } from '../../core/utils/text.js';
import type { OrmLink } from '../common/orm-link.js';
import type { OuterTransaction } from '../common/outer-transaction.js';
import type { Broadcaster, Connection } from './mikro-orm.interface.js';

/** Has a transaction that joined one of the pool's tell its subscribers of that one's outcome. */
export function deferTransactionEvents(connection: Connection, link: OrmLink): void {
  const joined = new WeakMap<object, OuterTransaction>();
  const begin = connection.begin.bind(connection);
  const commit = connection.commit.bind(connection);

  connection.begin = async (options) => {
    const transaction = link.transaction();
    if (transaction && options?.propagation === 'requires_new') throw cannotLeave(link.pool.name);
    const context = await begin(options);
    if (transaction) joined.set(context, transaction);
    return context;
  };

  connection.commit = (context, broadcaster, ...rest) => {
    const transaction = joined.get(context);
    const events = broadcaster && transaction ? deferring(broadcaster, transaction) : broadcaster;
    return commit(context, events, ...rest);
  };
}

function deferring(broadcaster: Broadcaster, transaction: OuterTransaction): Broadcaster {
  return {
    async dispatchEvent(event, context) {
      if (event !== 'afterTransactionCommit') return broadcaster.dispatchEvent(event, context);
      transaction.afterCommit(() => broadcaster.dispatchEvent(event, context));
      transaction.afterRollback(() =>
        broadcaster.dispatchEvent('afterTransactionRollback', context),
      );
    },
  };
}

function cannotLeave(pool: string): PoolError {
  return new PoolError(
    'TRANSACTION_ABORTED',
    pool,
    `${describePool(pool)}: MikroORM's REQUIRES_NEW would join the running transaction. To run ` +
      "apart from it, use @Transactional() with { propagation: 'requiresNew' }.",
  );
}
