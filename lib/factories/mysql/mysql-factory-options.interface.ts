import type { SqlFactoryOptions } from '../sql/sql-factory-options.interface.js';

export interface MysqlFactoryOptions extends SqlFactoryOptions {
  /**
   * Resets the session on every return, before any `resetQuery`. That drops its variables,
   * temporary tables, table locks, named locks and prepared statements.
   */
  resetSession?: boolean;
}
