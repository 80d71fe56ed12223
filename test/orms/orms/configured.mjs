// The ORMs that have connection settings of their own. Each function takes the driver's settings, which it
// passes on in that ORM's way, and further options of the ORM. It gives `query(text)` for the first row.
import { MikroORM } from '@mikro-orm/core';
import { MySqlDriver } from '@mikro-orm/mysql';
import { PostgreSqlDriver } from '@mikro-orm/postgresql';
import knex from 'knex';
import { bindKnex } from 'nestjs-pool/knex';
import { bindDriver } from 'nestjs-pool/mikro-orm';
import * as onMysql from 'nestjs-pool/mysql';
import * as onPostgres from 'nestjs-pool/postgres';
import { bindDataSource } from 'nestjs-pool/typeorm';
import { Sequelize } from 'sequelize';
import { DataSource } from 'typeorm';
import { databaseOf, postgres } from '../support/servers.mjs';
import { IS_OLDER } from '../support/versions.mjs';
import { itemSchema } from './mikro-orm.mjs';
import { Item } from './typeorm.mjs';

export const dropInOn = (server, pool) =>
  server === postgres ? onPostgres.createPgPool(pool) : onMysql.createMysqlPool(pool);

export async function typeOrm(server, pool, extra, options) {
  const own =
    server === postgres
      ? { type: 'postgres', driver: onPostgres.createPgDriver(pool) }
      : { type: 'mysql', driver: onMysql.createMysqlDriver(pool), connectorPackage: 'mysql2' };
  const source = new DataSource({ ...own, entities: [Item], extra, ...options });
  await bindDataSource(source).initialize();
  return { source, query: async (text) => (await source.query(text))?.[0] };
}

const knexWith = (make) => (server, pool, connection, options) => {
  const client = server === postgres ? 'pg' : 'mysql2';
  const db = make({ client, connection, log: { warn() {} }, ...options }, dropInOn(server, pool));
  return { db, query: (text) => db.raw(text).then((result) => (result.rows ?? result[0])[0]) };
};

export const boundKnex = knexWith((config, dropIn) => bindKnex(knex(config), dropIn));
// Knex itself refuses `connection` beside this option.
const knexOption = knexWith((config, connectionPool) =>
  knex({ ...config, connection: undefined, connectionPool }),
);
export const KNEXES = {
  Knex: boundKnex,
  ...(!IS_OLDER && { "Knex's connectionPool": knexOption }),
};

export function sequelize(server, pool, dialectOptions, options) {
  const [dialect, entry] = server === postgres ? ['postgres', onPostgres] : ['mysql', onMysql];
  const hooks = { ...entry.createSequelizeHooks(pool), ...options?.hooks };
  const db = new Sequelize({ dialect, dialectOptions, logging: false, ...options, hooks });
  return { db, query: (text, more) => db.query(text, { plain: true, ...more }) };
}

export async function mikroOrm(server, pool, settings, options) {
  const Item = itemSchema();
  const orm = await MikroORM.init({
    driver: bindDriver(
      server === postgres ? PostgreSqlDriver : MySqlDriver,
      dropInOn(server, pool),
    ),
    dbName: await databaseOf(pool),
    driverOptions: IS_OLDER ? { connection: settings ?? {} } : (settings ?? {}),
    entities: [Item],
    ...options,
  });
  return { orm, Item, query: async (text) => (await orm.em.execute(text))[0] };
}

export const CONFIGURED = {
  TypeORM: typeOrm,
  Knex: boundKnex,
  Sequelize: sequelize,
  MikroORM: mikroOrm,
};
