import type { ConnectionOptions } from 'mysql2/promise';
import type { SqlFactoryOptions } from '../../sql/factory/sql-factory-options.interface.js';

/** mysql2's connection settings. */
export interface MysqlConfig extends Omit<ConnectionOptions, 'password' | 'port'> {
  port?: number | string | undefined;
  /** A function is called for each new connection, so the password can change. */
  password?: string | (() => string | Promise<string>) | undefined;
}

export interface MysqlFactoryOptions extends SqlFactoryOptions {
  /**
   * Resets the session on every return, before any `resetQuery`. That drops its variables,
   * temporary tables, table locks, named locks and prepared statements.
   */
  resetSession?: boolean;
}
