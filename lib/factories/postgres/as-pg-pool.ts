import { EventEmitter } from 'node:events';
import type { Client, Pool, PoolClient } from 'pg';
import { pinHandle } from '../../core/handle/lease-handle.js';
import { Checkout, forwardQuery } from './checkout.js';
import { parseTransactionStatement } from './transaction-statement.js';

/** Drizzle tells a pool from a client by the word "Pool" in the name of its class. */
class LeasePool extends EventEmitter {
  // Private at run time, so that nothing which walks an ORM's fields touches the handle.
  readonly #db: Client;

  constructor(db: Client) {
    super();
    this.#db = db;
  }

  query(...args: unknown[]): unknown {
    const command = parseTransactionStatement(args[0])?.command;
    if (command) {
      throw new Error(`Send ${command} on a client from connect(), or use transaction().`);
    }
    return forwardQuery(this.#db, args);
  }

  connect(callback?: unknown): Promise<PoolClient> {
    if (callback) throw new TypeError('connect() takes no callback here. Await its result.');
    return new Promise((resolve) => resolve(new Checkout(pinHandle(this.#db)).asClient()));
  }

  /** The connections belong to the real pool, which closes with the app. */
  async end(): Promise<void> {}
}

/**
 * Presents a handle as a `pg.Pool` with `query`, `connect` and `end`, for Drizzle, Kysely and the
 * like. It borrows nothing: every statement runs on the current call's lease. A transaction begun
 * inside another becomes a savepoint, whichever ORM instance began it.
 */
export function asPgPool(db: Client): Pool {
  return new LeasePool(db) as unknown as Pool;
}
