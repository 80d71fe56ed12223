// One replica of an app, in a process of its own: node pgbouncer-replica.fixture.mjs URL TABLE
import { createRequire } from 'node:module';

const require = createRequire(process.env.COMPILED_LIB + '/');
const { NestFactory } = require('@nestjs/core');
const { PoolModule, PoolService } = require('./index.js');
const { postgresFactory, transaction } = require('./drivers/postgres/index.js');

const [url, table] = process.argv.slice(2);
const pool = { name: 'db', factory: postgresFactory(url), config: { maxTotal: 5, initialSize: 5 } };
const app = await NestFactory.createApplicationContext(
  { module: class Replica {}, imports: [PoolModule.forRoot(), PoolModule.forFeature([pool])] },
  { logger: ['error'] },
);

process.send('ready');
await new Promise((resolve) => process.once('message', resolve));

const increment = (db) =>
  transaction(db, async () => {
    const { rows } = await db.query(`SELECT n FROM ${table} FOR UPDATE`);
    await db.query(`UPDATE ${table} SET n = $1`, [rows[0].n + 1]);
  });
await Promise.all(Array.from({ length: 50 }, () => app.get(PoolService).run('db', increment)));
await app.close();
process.disconnect();
