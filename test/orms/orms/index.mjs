// Each ORM is set up as docs/orms.md says, by `onPool(pool, app)`, and as its own manual says, by
// `onOwnPool(url)`. Both give the same small set of operations, written in that ORM's own way:
//
//   add(id, tenant)   items()   find(id)   lock(id)   execute(sql)   sample()   migrate()   close()
//   transaction(work, isolation), where `work` gets the operations of that transaction
//   stream(), an async iterable of the items, where the ORM has one
//   addThen(id, hook), which has the ORM's own after-commit hook call `hook`, where it has one
//
// `connectsWith` has the settings that the factory needs for it. The same files run on the older
// versions of `older/`: see `.ci/orms`.
import { drizzleOnMysql, drizzleOnPostgres } from './drizzle.mjs';
import { knexOnMysql, knexOnPostgres } from './knex.mjs';
import { kyselyOnMysql, kyselyOnPostgres } from './kysely.mjs';
import { mikroOrmOnMysql, mikroOrmOnPostgres } from './mikro-orm.mjs';
import { prismaOnMysql, prismaOnPostgres } from './prisma.mjs';
import { sequelizeOnMysql, sequelizeOnPostgres } from './sequelize.mjs';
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

export const ON_MYSQL = [
  drizzleOnMysql,
  kyselyOnMysql,
  knexOnMysql,
  typeOrmOnMysql,
  prismaOnMysql,
  sequelizeOnMysql,
  mikroOrmOnMysql,
].filter(Boolean);
