import { Controller, Get, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Cancellable, PoolModule, PoolService } from 'nestjs-pool';
import { createPgPool, postgresFactory } from 'nestjs-pool/postgres';
import pg from 'pg';
import { max, SELECT, values } from '../trials/postgres-load.js';

const [contender, tag] = process.argv.slice(2);
const config = { connectionString: process.env.DATABASE_URL!, application_name: tag! };
let db: pg.Pool;

@Controller()
class Routes {
  @Get('slow')
  async slow() {
    await db.query('SELECT pg_sleep(5)');
  }

  @Get('fast')
  async fast() {
    return (await db.query(SELECT, values)).rows;
  }
}
if (contender === '@Cancellable()') Cancellable()(Routes);

const pools = [{ name: 'db', factory: postgresFactory(config), config: { maxTotal: max } }];

@Module({
  imports: contender === 'pg.Pool' ? [] : [PoolModule.forRoot({ pools })],
  controllers: [Routes],
})
class AppModule {}

const app = await NestFactory.create(AppModule, { logger: false });
db =
  contender === 'pg.Pool'
    ? new pg.Pool({ ...config, max })
    : createPgPool(app.get(PoolService).get('db'));
await app.listen(0, '127.0.0.1');
process.on('disconnect', () => process.exit());
process.send!(await app.getUrl());
