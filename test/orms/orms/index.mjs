// Each ORM is set up as docs/orms.md says, by `onPool(pool, app)`, and as its own manual says, by
// `onOwnPool(url)`. Both give the same small set of operations, written in that ORM's own way:
//
//   add(id, tenant)   items()   find(id)   execute(sql)   sample()   migrate()   close()
//   transaction(work, isolation), where `work` gets the operations of that transaction
//   stream(), an async iterable of the items, where the ORM has one
import { drizzleOnMysql, drizzleOnPostgres } from './drizzle.mjs';
import { knexOnPostgres } from './knex.mjs';
import { kyselyOnMysql, kyselyOnPostgres } from './kysely.mjs';
import { mikroOrmOnPostgres } from './mikro-orm.mjs';
import { prismaOnPostgres } from './prisma.mjs';
import { sequelizeOnPostgres } from './sequelize.mjs';
import { typeOrmOnMysql, typeOrmOnPostgres } from './typeorm.mjs';

export const ON_POSTGRES = [
  drizzleOnPostgres,
  kyselyOnPostgres,
  knexOnPostgres,
  typeOrmOnPostgres,
  prismaOnPostgres,
  sequelizeOnPostgres,
  mikroOrmOnPostgres,
];

export const ON_MYSQL = [drizzleOnMysql, kyselyOnMysql, typeOrmOnMysql];
