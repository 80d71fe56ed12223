// Compiled and never run: the other ORMs' own types accept the drop-ins.
import { MikroORM, PostgreSqlDriver } from '@mikro-orm/postgresql';
import { PrismaMariaDb } from '@prisma/adapter-mariadb';
import { drizzle } from 'drizzle-orm/mysql2';
import knex, { type Knex } from 'knex';
import { MysqlDialect, PostgresDialect } from 'kysely';
import type { Connection } from 'mysql2/promise';
import type { GenericKeyedObjectPool, GenericObjectPool } from 'nestjs-pool';
import { bindKnex } from 'nestjs-pool/knex';
import { bindDriver } from 'nestjs-pool/mikro-orm';
import { createMariadbPool, createMysqlDriver, createMysqlPool } from 'nestjs-pool/mysql';
import { createPgPool, createSequelizeHooks } from 'nestjs-pool/postgres';
import type { Client } from 'pg';
import { Sequelize } from 'sequelize';
import { DataSource } from 'typeorm';

export const onPostgres = (
  pool: GenericObjectPool<Client>,
  keyed: GenericKeyedObjectPool<Client>,
) => [
  new PostgresDialect({ pool: createPgPool(pool) }),
  new PostgresDialect({ pool: createPgPool(keyed, { key: () => 'acme' }) }),
  knex({ client: 'pg', connectionPool: createPgPool(pool) }),
  new Sequelize({ dialect: 'postgres', hooks: createSequelizeHooks(pool) }),
];

export const onMysql = (pool: GenericObjectPool<Connection>) => [
  drizzle(createMysqlPool(pool)),
  new MysqlDialect({ pool: createMysqlPool(pool) }),
  new DataSource({ type: 'mysql', driver: createMysqlDriver(pool) }),
];

// The bindings take the ORMs' own types, and give them back.
export const bound = async (sql: GenericObjectPool<object>) => {
  const db: Knex = bindKnex(knex({ client: 'pg' }), createPgPool(sql));
  const orm = await MikroORM.init({ driver: bindDriver(PostgreSqlDriver, createPgPool(sql)) });
  const sequelize = new Sequelize({ dialect: 'postgres', hooks: createSequelizeHooks(sql) });
  return [db, orm.em.createQueryBuilder.name, sequelize, new PrismaMariaDb(createMariadbPool(sql))];
};
