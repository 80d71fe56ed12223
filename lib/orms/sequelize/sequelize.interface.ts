// The parts of Sequelize 6 that are used here, so that it need not be installed.
import type { Settings } from '../common/settings-check.js';

export interface Config {
  host?: string;
  port?: number | string;
  username?: string;
  password?: string | null;
  database?: string;
  dialectOptions?: Settings;
  keepDefaultTimezone?: boolean;
  /** It is `false` without replication. Each entry has been filled in from the other settings. */
  replication?: { write?: Config; read?: Config[] };
}

export interface ConnectionManager {
  config: Config;
  pool: object;
  connect(config: Config): Promise<object>;
  _disconnect(client: object): void;
}

export interface Transaction {
  connection: object;
  parent?: Transaction;
  options: { readOnly?: boolean };
  _afterCommitHooks: ((transaction: Transaction) => unknown)[];
}

export interface Sequelize<Manager = ConnectionManager> {
  options: {
    dialect: string;
    timezone: string;
    replication?: unknown;
    isolationLevel?: string | null;
    standardConformingStrings?: boolean;
    clientMinMessages?: string | false;
    pool?: Settings;
    hooks: Record<string, unknown[] | undefined>;
  };
  connectionManager: Manager;
  runHooks(name: string, ...args: unknown[]): Promise<void>;
  transaction(...args: unknown[]): Promise<unknown>;
  getQueryInterface(): {
    queryGenerator: { startTransactionQuery(transaction: Transaction): string };
    commitTransaction(transaction: Transaction, options: unknown): Promise<unknown>;
  };
}

/** What Sequelize's connection manager for one database does when it connects. */
export interface SequelizeDialect {
  /** What it would give the driver. */
  settings(sequelize: Sequelize, config: Config): Settings;
  /** What it sends on each new connection. */
  setUp(sequelize: Sequelize, config: Config, connection: object): Promise<void>;
  /** What it reads from the server before its first statement. */
  prepare?(sequelize: Sequelize, client: object): Promise<void> | undefined;
}

/** The value of Sequelize's `hooks` option. */
export interface SequelizeHooks {
  beforeDefine(): void;
  beforeConnect(): void;
  beforePoolAcquire(): void;
}
