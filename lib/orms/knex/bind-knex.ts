import { PoolConfigError } from '../../core/index.js';
import { OrmLink } from '../common/orm-link.js';
import { type KnexClient, replacePool } from './replace-pool.js';

/**
 * Makes Knex take its connections from a drop-in pool, and returns it. Call it before the first query.
 *
 * ```ts
 * bindKnex(knex({ client: 'pg' }), createPgPool(pool));
 * ```
 */
export function bindKnex<Knex extends { client: unknown }>(knex: Knex, dropIn: object): Knex {
  const link = OrmLink.require(
    dropIn,
    'bindKnex() needs a pool from createPgPool() or createMysqlPool() as its second argument',
  );
  const client = (knex as Partial<Knex> | undefined)?.client as KnexClient | undefined;
  if (!client?.config)
    throw new PoolConfigError(link.pool.name, ['bindKnex() needs what knex() returns']);
  replacePool(client, link);
  return knex;
}
