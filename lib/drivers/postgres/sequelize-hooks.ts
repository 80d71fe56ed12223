import type { CustomTypesConfig, Pool, PoolClient } from 'pg';
import { createPgPool } from './create-pg-pool.js';

/** The parts of Sequelize 6's connection manager that are replaced or used here. */
interface ConnectionManager extends CustomTypesConfig {
  pool: object;
  nameOidMap: object;
  connect(): Promise<PoolClient>;
  disconnect(client: PoolClient): void;
  _refreshDynamicOIDs(client: PoolClient): Promise<void>;
}

interface Sequelize {
  options: { dialect: string; replication?: unknown };
  connectionManager: ConnectionManager;
}

type PgPoolArguments = Parameters<typeof createPgPool>;

/**
 * Makes Sequelize 6 take its connections from `pool`. The options are those of `createPgPool`.
 *
 * ```ts
 * new Sequelize({ dialect: 'postgres', hooks: createSequelizeHooks(pool) });
 * ```
 */
export function createSequelizeHooks(
  pool: PgPoolArguments[0],
  options?: PgPoolArguments[1],
): { beforeConnect(): void; beforePoolAcquire(): void } {
  const attached = new WeakSet<Sequelize>();
  // Now, so that wrong options fail at start-up, and the app knows to name its routes as holders.
  createPgPool(pool, options);

  // Sequelize has no option for a pool, but runs one of these hooks before it first uses its own.
  function attach(this: Sequelize): void {
    if (attached.has(this)) return;
    const manager = this.connectionManager;
    if (this.options.dialect !== 'postgres' || this.options.replication) {
      throw new TypeError('createSequelizeHooks needs the postgres dialect, without replication.');
    }
    const types = { getTypeParser: manager.getTypeParser.bind(manager) };
    replacePool(manager, createPgPool(pool, { types, ...options }));
    attached.add(this);
  }

  return { beforeConnect: attach, beforePoolAcquire: attach };
}

function replacePool(manager: ConnectionManager, pgPool: Pool): void {
  // These two are used once, to ask the server for its version.
  manager.connect = () => pgPool.connect();
  manager.disconnect = (client) => client.release();

  manager.pool = {
    async acquire() {
      const client = await pgPool.connect();
      try {
        // Sequelize finds its parsers by each type's number, which it learns on its first connection.
        if (Object.keys(manager.nameOidMap).length === 0) await manager._refreshDynamicOIDs(client);
      } catch (error) {
        client.release();
        throw error;
      }
      return client;
    },
    release: (client: PoolClient) => client.release(),
    destroy: (client: PoolClient) => client.release(true),
    drain: () => (pgPool.ending ? undefined : pgPool.end()),
    destroyAllNow() {},
  };
}
