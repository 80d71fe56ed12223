// The parts of MikroORM 6 and 7 that are used here, so that it need not be installed.
import type { Settings } from '../common/settings-check.js';
import type { KnexClient } from '../knex/replace-pool.js';

export interface Broadcaster {
  dispatchEvent(event: string, transaction?: object): Promise<void>;
}

export interface Connection {
  options: Settings;
  config: { get(name: string): unknown };
  begin(options?: { propagation?: string }): Promise<object>;
  commit(context: object, broadcaster?: Broadcaster, ...rest: unknown[]): Promise<void>;
  /** Version 6 has these. */
  getDefaultClientUrl?(): string;
  createKnexClient?(type: unknown): { client: KnexClient };
  /** Version 7 has these. */
  createKyselyDialect(overrides: Settings): object | Promise<object>;
  mapOptions(overrides: Settings): Settings;
  getNativeClient(): Promise<object>;
  ensureConnection(): Promise<void>;
}

export interface EntityManager {
  isInTransaction(): boolean;
  checkLockRequirements(...args: unknown[]): void;
  lock(...args: unknown[]): Promise<void>;
}

export interface QueryBuilder {
  driver: object;
  context: unknown;
  setLockMode(this: QueryBuilder, ...args: unknown[]): unknown;
}

export interface Driver {
  connection: Connection;
  platform: { getDefaultClientUrl?(): string };
  replicas: Connection[];
  createEntityManager(...args: unknown[]): EntityManager;
  createQueryBuilder(...args: unknown[]): QueryBuilder;
}
