import { EventEmitter } from 'node:events';
import type { Client, Pool, PoolClient } from 'pg';
import { pinHandle } from '../../core/handle/lease-handle.js';
import { LeaseClient } from '../../sql/legacy/lease-client.js';
import { boundTransactionOf } from '../../sql/bind-handle.js';
import { asClient } from '../../sql/drop-in/as-client.js';
import { parseControls } from '../../sql/parse-controls.js';
import { queueBehind } from '../../sql/transaction-on-handle.js';
import { submitQuery, textOf } from './pg-statement.js';
import { postgresDialect } from './pg-connection.js';
import { POSTGRES_SYNTAX } from './postgres.syntax.js';

type Query = (...args: unknown[]) => unknown;

/** What an ORM takes for a connection of its own, though it shares the lease's. */
function checkOut(db: Client): PoolClient {
  const handle = pinHandle(db);
  const { queue, manager } = queueBehind(db, postgresDialect);
  const client = new LeaseClient(queue, manager, boundTransactionOf(db));
  const own = {
    // By way of the handle, which counts it as use and keeps the lease until it has been answered.
    query: (...args: unknown[]) =>
      client.isOver
        ? submitQuery(client, args[0], args[1], args[2])
        : client.through(() => (handle.query as Query)(...args)),
    release(broken?: unknown) {
      // pg's way of asking for a connection to be thrown away.
      if (broken) queue.close();
      const undoing = client.abandon();
      if (undoing) queue.shared?.holdUntil(undoing);
    },
  };
  return asClient(own, queue.connection.object, (name) => Reflect.get(handle, name));
}

class LeasePool extends EventEmitter {
  // Private at run time, so that nothing which walks an ORM's fields touches the handle.
  readonly #db: Client;

  constructor(db: Client) {
    super();
    this.#db = db;
  }

  query(...args: unknown[]): unknown {
    const [only, second] = parseControls(textOf(args[0]), POSTGRES_SYNTAX) ?? [];
    if (only && !second && ['begin', 'commit', 'rollback'].includes(only.kind)) {
      const command = only.kind.toUpperCase();
      throw new Error(`Send ${command} on a client from connect(), or use transaction().`);
    }
    return (this.#db.query as Query)(...args);
  }

  connect(callback?: unknown): Promise<PoolClient> {
    if (callback) throw new TypeError('connect() takes no callback here. Await its result.');
    return new Promise((resolve) => resolve(checkOut(this.#db)));
  }

  /** The connections belong to the real pool, which closes with the app. */
  async end(): Promise<void> {}
}

// Drizzle tells a pool from a client by the word "Pool" in this name, which a minifier would change.
Object.defineProperty(LeasePool, 'name', { value: 'LeasePool' });

/**
 * Presents a handle as a `pg.Pool` with `query`, `connect` and `end`, for Drizzle, Kysely and the
 * like. It borrows nothing: every statement runs on the current call's lease. A transaction begun
 * inside another becomes a savepoint. For new code, `createPgPool()` is the better choice.
 */
export function asPgPool(db: Client): Pool {
  return new LeasePool(db) as unknown as Pool;
}
