import { Inject, Injectable, Module, type ModuleMetadata, type Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { TransactionalAdapter } from '@nestjs-cls/transactional';
import { InjectPool, PoolModule, Transactional, type GenericObjectPool } from 'nestjs-pool';
import { createPgPool, postgresFactory } from 'nestjs-pool/postgres';
import pg from 'pg';
import { startRelay } from './delay-relay.js';
import { max, SELECT, timeCalls, values } from './postgres-load.js';

type Queryable = Pick<pg.Pool, 'query'>;

const pgPool = (connectionString: string) =>
  new pg.Pool({ connectionString, max, connectionTimeoutMillis: 30_000 });

async function twoStatements(db: Queryable) {
  await db.query(SELECT, values);
  await db.query(SELECT, values);
}

async function byHand(pool: pg.Pool, work: (client: pg.PoolClient) => Promise<unknown>) {
  const client = await pool.connect();
  try {
    await client.query('BEGIN');
    await work(client);
    await client.query('COMMIT');
  } catch (error) {
    await client.query('ROLLBACK');
    throw error;
  } finally {
    client.release();
  }
}

async function start(imports: ModuleMetadata['imports'], Service: Type<{ run(): Promise<void> }>) {
  @Module({ imports, providers: [Service] })
  class AppModule {}

  const app = await NestFactory.createApplicationContext(AppModule, { logger: false });
  const service = app.get(Service);
  return () => service.run();
}

const contenders = {
  'BEGIN and COMMIT on pg.Pool'(url: string) {
    const pool = pgPool(url);
    return () => byHand(pool, twoStatements);
  },

  '@Transactional'(url: string) {
    @Injectable()
    class Service {
      private readonly db: pg.Pool;

      constructor(@InjectPool('db') pool: GenericObjectPool<pg.Client>) {
        this.db = createPgPool(pool);
      }

      @Transactional('db')
      async run() {
        await twoStatements(this.db);
      }
    }

    const pool = { name: 'db', factory: postgresFactory(url), config: { maxTotal: max } };
    return start([PoolModule.forRoot({ pools: [pool] })], Service);
  },

  async '@nestjs-cls/transactional'(url: string) {
    const { ClsModule } = await import('nestjs-cls');
    const cls = await import('@nestjs-cls/transactional');
    // The least that an adapter can do, so that no ORM's cost is counted against the library.
    const adapter: TransactionalAdapter<pg.Pool, Queryable, object> = {
      connection: pgPool(url),
      optionsFactory: (pool) => ({
        getFallbackInstance: () => pool,
        wrapWithTransaction: (_options, work, setTx) =>
          byHand(pool, (client) => {
            setTx(client);
            return work();
          }),
      }),
    };

    @Injectable()
    class Service {
      constructor(@Inject(cls.TransactionHost) private readonly host: { tx: Queryable }) {}

      @cls.Transactional()
      async run() {
        await twoStatements(this.host.tx);
      }
    }

    const plugins = [new cls.ClsPluginTransactional({ adapter })];
    return start([ClsModule.forRoot({ global: true, plugins })], Service);
  },
};

/** A transaction of two statements, directly or with `delayMillis` added to each round trip. */
export default async function (name: keyof typeof contenders, delayMillis = 0) {
  const url = process.env.DATABASE_URL!;
  return timeCalls(await contenders[name](delayMillis ? await startRelay(url, delayMillis) : url));
}
