import type { Client, CustomTypesConfig } from 'pg';
import { OrmLink } from '../../orms/common/orm-link.js';
import { sequelizeHooks } from '../../orms/sequelize/sequelize-hooks.js';
import type {
  ConnectionManager,
  Sequelize,
  SequelizeDialect,
  SequelizeHooks,
} from '../../orms/sequelize/sequelize.interface.js';
import type { SqlPool } from '../../sql/drop-in/drop-in-options.js';
import { createPgPool, type PgPoolOptions } from './create-pg-pool.js';

interface PostgresManager extends ConnectionManager, CustomTypesConfig {
  nameOidMap: object;
  _refreshDynamicOIDs(client: object): Promise<void>;
}

/** The `dialectOptions` that Sequelize gives pg. */
const PASSED_ON = [
  'application_name',
  'binary',
  'client_encoding',
  'connectionTimeoutMillis',
  'idle_in_transaction_session_timeout',
  'keepAlive',
  'lock_timeout',
  'options',
  'query_timeout',
  'ssl',
  'statement_timeout',
  'stream',
];

const managerOf = (sequelize: Sequelize) => sequelize.connectionManager as PostgresManager;

const dialectWith = (ownTypes: CustomTypesConfig | undefined): SequelizeDialect => ({
  settings(sequelize, { dialectOptions = {} }) {
    const manager = managerOf(sequelize);
    return {
      ...Object.fromEntries(PASSED_ON.map((name) => [name, dialectOptions[name]])),
      types: ownTypes ?? { getTypeParser: manager.getTypeParser.bind(manager) },
    };
  },

  async setUp({ options }, { dialectOptions, keepDefaultTimezone }, connection) {
    const client = connection as Client;
    const level = (dialectOptions?.clientMinMessages ?? options.clientMinMessages ?? 'warning') as
      string | false;
    const zone = client.escapeLiteral(options.timezone);
    // As a zone's name, an offset would have the opposite sign.
    const isOffset = /^[+-]?\d/.test(options.timezone);
    const statements = [
      // Sequelize's escaping relies on it.
      options.standardConformingStrings !== false && 'SET standard_conforming_strings = on',
      level &&
        level.toLowerCase() !== 'ignore' &&
        `SET client_min_messages = ${client.escapeLiteral(level)}`,
      !keepDefaultTimezone &&
        `SET TIME ZONE ${isOffset ? `INTERVAL ${zone} HOUR TO MINUTE` : zone}`,
    ].filter(Boolean);
    if (statements.length > 0) await client.query(statements.join('; '));
  },

  // Sequelize finds its parsers by each type's number, which it learns on its first connection.
  prepare(sequelize, client) {
    const manager = managerOf(sequelize);
    const isKnown = Object.keys(manager.nameOidMap).length > 0;
    return isKnown ? undefined : manager._refreshDynamicOIDs(client);
  },
});

/**
 * Makes Sequelize 6 take its connections from `pool`. The options are those of `createPgPool`.
 *
 * ```ts
 * new Sequelize({ dialect: 'postgres', hooks: createSequelizeHooks(pool) });
 * ```
 */
export function createSequelizeHooks(pool: SqlPool, options?: PgPoolOptions): SequelizeHooks {
  return sequelizeHooks(OrmLink.of(createPgPool(pool, options))!, dialectWith(options?.types));
}
