import { promisify } from 'node:util';
import { PoolConfigError } from '../../core/index.js';
import type { Connections, OrmLink } from '../common/orm-link.js';
import { checkPoolSettings, type Settings } from '../common/settings-check.js';

interface KnexConnection {
  __knexUid?: string;
  __knex__disposed?: unknown;
}

/** The parts of Knex 3's client that are replaced or used here. */
export interface KnexClient {
  config: {
    connection?: Settings | (() => Settings | Promise<Settings>);
    acquireConnectionTimeout?: number;
    pool?: Settings & { afterCreate?(this: void, connection: object, done: () => void): void };
  };
  driverName: string;
  version?: unknown;
  searchPath?: string | string[];
  connectionSettings: Settings | undefined;
  pool: { destroy(): unknown } | undefined;
  destroy(callback?: unknown): Promise<void>;
  checkVersion?(connection: object): Promise<unknown>;
  setSchemaSearchPath?(connection: object): Promise<unknown>;
}

const DRIVER_NAMES = { postgres: ['pg'], mysql: ['mysql2', 'mysql'] };

let lastId = 0;

/** `defaults` are connection settings that the app did not choose. */
export function replacePool(client: KnexClient, link: OrmLink, defaults: Settings = {}): void {
  const { database } = link.driver;
  if (!DRIVER_NAMES[database].includes(client.driverName)) {
    throw new PoolConfigError(link.pool.name, [
      `it is a ${database} pool, but the ORM's client is ${client.driverName}`,
    ]);
  }
  const { acquireConnectionTimeout, pool: { afterCreate: _, ...ofPool } = {} } = client.config;
  checkPoolSettings(link.pool, { ...ofPool, acquireConnectionTimeout });

  // A subclass, since Knex makes a transaction's client from the constructor's prototype.
  class PooledClient extends (client.constructor as new () => KnexClient) {
    initializePool(): void {
      this.pool ??= knexPool(this, link, defaults);
    }

    override destroy(callback?: unknown): Promise<void> {
      // Otherwise Knex 3.3 would not end the drop-in.
      Object.assign(this, { _ownsPool: true });
      return super.destroy(callback);
    }

    cancelQuery(connection: object): Promise<void> {
      return link.cancel(connection);
    }
  }
  void client.pool?.destroy();
  client.pool = undefined;
  (Object.setPrototypeOf(client, PooledClient.prototype) as PooledClient).initializePool();
}

/** What Knex uses of a tarn pool. */
function knexPool(client: KnexClient, link: OrmLink, defaults: Settings) {
  let opening: Promise<Connections> | undefined;
  let connections: Connections | undefined;

  async function open(): Promise<Connections> {
    const { connection, pool } = client.config;
    const given = typeof connection === 'function' ? await connection() : connection;
    const { expirationChecker: _, ...settings } = given ?? {};
    // The schema builder reads the database's name there.
    client.connectionSettings = settings;
    if (client.searchPath) link.claim('searchPath', [client.searchPath].flat().join());
    const chosen = Object.entries(settings).filter(([name, value]) => value !== defaults[name]);
    return (connections = link.open(Object.fromEntries(chosen), async (made) => {
      await client.setSchemaSearchPath?.(made);
      if (pool?.afterCreate) await promisify(pool.afterCreate)(made);
    }));
  }

  async function acquire(): Promise<KnexConnection> {
    opening ??= open().catch((error: unknown) => {
      opening = undefined;
      throw error;
    });
    const connection = await (connections ?? (await opening)).acquire();
    try {
      // On PostgreSQL it gives the version, and on MySQL it sets it.
      const version = client.version ?? (await client.checkVersion?.(connection));
      client.version ??= version;
    } catch (error) {
      connections!.release(connection);
      throw error;
    }
    return Object.assign(connection, { __knexUid: `__knexUid${++lastId}` });
  }

  return {
    acquire: () => ({ promise: acquire() }),
    release(connection: KnexConnection): boolean {
      connections!.release(connection, Boolean(connection.__knex__disposed));
      return true;
    },
    destroy: () => connections?.end(),
  };
}
