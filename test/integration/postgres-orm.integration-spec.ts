import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { Test, type TestingModule } from '@nestjs/testing';
import { afterEach, beforeEach, describe, expect, it } from '@jest/globals';
import { sql as drizzleSql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { integer, pgSchema } from 'drizzle-orm/pg-core';
import { Kysely, PostgresDialect, sql as kyselySql } from 'kysely';
import { InjectPooled, PoolModule, PoolService, UsePooled } from 'nestjs-pool';
import { asPgPool, postgresFactory, transaction } from 'nestjs-pool/postgres';
import pg from 'pg';
import { describeWithServer } from '../support/servers.js';
import { gate, postgres, useDatabase } from './postgres-mysql.fixture.js';
import { ormTransaction, useApps } from './sql-app.fixture.js';

/** Drizzle wraps the driver's errors in its own. */
const reasonOf = (work: Promise<any>) => work.catch((error) => error.cause ?? error);

describeWithServer('DATABASE_URL', 'asPgPool', (url) => {
  const server = useDatabase(postgres, url);
  const failure = new Error('no stock');

  const orms = {
    Drizzle(db: pg.Client) {
      const items = pgSchema(server.schema).table('items', { id: integer() });
      const orm = drizzle(asPgPool(db));
      return {
        insert: async (id: number, on: any = orm) => on.insert(items).values({ id }),
        transact: (work, isolationLevel?) =>
          orm.transaction(work, isolationLevel && { isolationLevel }),
        isolation: async () => (await orm.execute(drizzleSql`SHOW transaction_isolation`)).rows,
      };
    },
    Kysely(db: pg.Client) {
      const orm = new Kysely<any>({ dialect: new PostgresDialect({ pool: asPgPool(db) }) });
      return {
        insert: async (id: number, on = orm) =>
          on.insertInto(server.table).values({ id }).execute(),
        transact(work, isolationLevel?) {
          const builder = orm.transaction();
          return (isolationLevel ? builder.setIsolationLevel(isolationLevel) : builder).execute(
            work,
          );
        },
        isolation: async () => (await kyselySql`SHOW transaction_isolation`.execute(orm)).rows,
      };
    },
  };

  describe.each([
    ['Drizzle', 'Drizzle'],
    ['Kysely', 'Kysely'],
    ['Drizzle', 'Kysely'],
    ['Kysely', 'Drizzle'],
  ] as const)('with %s and %s in two singleton repositories', (firstOrm, secondOrm) => {
    const repository = (name: keyof typeof orms) => {
      @Injectable()
      class Repository {
        readonly orm: ReturnType<(typeof orms)[keyof typeof orms]>;

        constructor(@InjectPooled('db') db: pg.Client) {
          this.orm = orms[name](db);
        }

        @UsePooled('db')
        async add(id: number) {
          await this.orm.insert(id);
        }

        @UsePooled('db')
        async save(id: number, then: () => unknown = () => {}) {
          await this.orm.transact(async (tx) => {
            await this.orm.insert(id, tx);
            await then();
          });
        }

        @UsePooled('db', { exclusive: true })
        async saveInTurn(id: number, then?: () => unknown) {
          await this.save(id, then);
        }
      }
      return Repository;
    };
    const [Orders, Stock] = [repository(firstOrm), repository(secondOrm)];
    const fail = () => Promise.reject(failure);

    let app: TestingModule;
    let orders: InstanceType<typeof Orders>;
    let stock: InstanceType<typeof Stock>;
    const run = (work: (db: pg.Client) => Promise<unknown>) => app.get(PoolService).run('db', work);

    beforeEach(async () => {
      const pool = { name: 'db', factory: postgresFactory(url), config: { maxTotal: 1 } };
      app = await Test.createTestingModule({
        imports: [PoolModule.forRoot(), PoolModule.forFeature([pool])],
        providers: [Orders, Stock],
      }).compile();
      await app.init();
      [orders, stock] = [app.get(Orders), app.get(Stock)];
    });
    afterEach(() => app.close());

    it("commits both repositories' work at the end of the ORM's transaction", async () => {
      await orders.save(1, async () => {
        await stock.add(2);
        await stock.save(3);
        expect(await server.ids()).toEqual([]);
      });
      expect(await server.ids()).toEqual([1, 2, 3]);
    });

    it("rolls both back with the ORM's transaction", async () => {
      const work = () => stock.add(2).then(() => stock.save(3).then(fail));
      await expect(orders.save(1, work)).rejects.toBe(failure);
      expect(await server.ids()).toEqual([]);
    });

    it('commits or rolls back both with transaction()', async () => {
      const work = (id: number) => Promise.all([orders.save(id), stock.save(id + 1)]);
      await run((db) => transaction(db, () => work(1)));
      await expect(run((db) => transaction(db, () => work(3).then(fail)))).rejects.toBe(failure);
      expect(await server.ids()).toEqual([1, 2]);
    });

    it('undoes only the inner transaction when that fails', async () => {
      await orders.save(1, async () => {
        await expect(stock.save(2, fail)).rejects.toBe(failure);
        await expect(stock.save(3, () => stock.add(1).catch(() => {}))).rejects.toThrow();
        await run((db) => transaction(db, () => stock.add(4)));
      });
      expect(await server.ids()).toEqual([1, 4]);
    });

    it('rejects a transaction in which an error was caught', async () => {
      await expect(orders.save(1, () => stock.add(1).catch(() => {}))).rejects.toThrow();
      expect(await server.ids()).toEqual([]);
    });

    it('keeps apart transactions that are started together', async () => {
      await run((db) =>
        Promise.allSettled([
          orders.save(1, () => stock.save(2).then(fail)),
          stock.save(3, () => orders.save(4)),
          transaction(db, () => orders.save(5).then(fail)),
          orders.save(6),
        ]),
      );
      expect(await server.ids()).toEqual([3, 4, 6]);
    });

    it('does not deadlock on a transaction() that starts during a BEGIN', async () => {
      await run((db) =>
        Promise.allSettled([
          db.query('SELECT 1').then(() => orders.save(1, () => stock.save(2))),
          db.query('SELECT 1').then(() => transaction(db, () => stock.add(3).then(fail))),
        ]),
      );
      expect(await server.ids()).toEqual([1, 2]);
    });

    it('keeps apart exclusive transactions that start at any time', async () => {
      const [begun, queued] = [gate(), gate()];
      await run(async () => {
        const first = orders.saveInTurn(1, () => (begun.open(), queued.opened.then(fail)));
        await begun.opened;
        const second = stock.saveInTurn(2);
        queued.open();
        await Promise.allSettled([first, second]);
      });
      expect(await server.ids()).toEqual([2]);
    });

    it('commits nothing when a transaction ends while a later one is open', async () => {
      const [begun, ended] = [gate(), gate()];
      let inner!: Promise<unknown>;
      const outer = orders.save(1, () => {
        inner = stock.save(2, () => (begun.open(), ended.opened.then(() => stock.orm.insert(3))));
        return begun.opened;
      });

      expect((await reasonOf(outer)).message).toContain('Two transactions overlapped');
      ended.open();
      await expect(inner).rejects.toThrow();
      expect(await server.ids()).toEqual([]);
    });

    it('applies an isolation level, or says that it cannot', async () => {
      const serializable = () => stock.orm.transact(stock.orm.isolation, 'serializable');
      const level = [{ transaction_isolation: 'serializable' }];
      expect(await run(serializable)).toEqual(level);
      expect(await run(() => orders.orm.transact(serializable, 'serializable'))).toEqual(level);

      await orders.save(1, async () => {
        expect((await reasonOf(serializable())).code).toBe('25001');
      });
      expect(await server.ids()).toEqual([1]);
    });

    it('borrows nothing outside a scope', async () => {
      expect((await reasonOf(orders.orm.insert(1))).code).toBe('NO_POOL_SCOPE');
    });
  });

  describe('beside other work on its lease', () => {
    const start = useApps(postgres, () => url);
    const declined = (db, begun) =>
      ormTransaction(asPgPool(db), async (client) => {
        await server.insert(client, 1);
        begun.open();
        await sleep(60);
        throw failure;
      }).catch(() => {});
    const later = (begun, work) => begun.opened.then(() => sleep(5)).then(work);

    it("keeps another call's write out of its transaction", async () => {
      const { run } = await start();
      const begun = gate();
      await run((db) =>
        Promise.all([run((own) => declined(own, begun)), later(begun, () => server.insert(db, 2))]),
      );
      expect(await server.ids()).toEqual([2]);
    });

    it('fails the call if it rolled back a write that it could not tell from its own', async () => {
      const { run } = await start();
      const begun = gate();
      const work = (db) =>
        Promise.all([declined(db, begun), later(begun, () => server.insert(db, 2))]);
      await expect(run(work)).rejects.toThrow('may have come from a parallel branch');
    });

    it('refuses a branch that starts after its call has failed with it', async () => {
      const { run } = await start();
      const failed = gate();
      let late!: Promise<unknown>;
      const work = () => {
        late = failed.opened.then(() => run((db) => server.insert(db, 1)));
        throw failure;
      };
      await run((db) => ormTransaction(asPgPool(db), work)).catch(failed.open);
      await expect(late).rejects.toMatchObject({ code: 'TRANSACTION_ABORTED' });
    });

    it("refuses a late branch of a call that the ORM's callback made", async () => {
      const { run } = await start();
      const failed = gate();
      let late!: Promise<unknown>;
      const work = () => {
        late = run((db) => failed.opened.then(() => server.insert(db, 1)));
        throw failure;
      };
      await run((db) => ormTransaction(asPgPool(db), work).catch(failed.open));
      await expect(late).rejects.toMatchObject({ code: 'TRANSACTION_ABORTED' });
    });
  });

  describe('used by hand', () => {
    it.each([
      ["BEGIN; SET LOCAL application_name = 'a;commit'", 'COMMIT'],
      ['BEGIN', 'COMMIT AND CHAIN'],
      ['BEGIN', 'SELECT $$;$$; /* ; */ COMMIT;'],
    ])('sees the transaction in %p and %p', async (begin, commit) => {
      const run = server.pool().use((db) =>
        transaction(db, async () => {
          const client = await asPgPool(db).connect();
          await client.query(begin);
          await server.insert(client, 1);
          await client.query(commit);
          client.release();
          expect(await server.ids(db)).toEqual([1]);
          throw failure;
        }),
      );
      await expect(run).rejects.toBe(failure);
      expect(await server.ids()).toEqual([]);
    });

    it('does not run a second statement that came with parameters', async () => {
      const run = server
        .pool()
        .use((db) => transaction(db, () => db.query('SELECT $1; COMMIT', [1])));
      await expect(run).rejects.toThrow('several statements');
    });

    it.each([
      ['BEGIN', 'COMMIT'],
      ['begin work;', 'end transaction ; '],
      ['/* app */ START TRANSACTION READ WRITE', 'commit -- done'],
    ])('does not let %p and %p end an outer transaction', async (begin, commit) => {
      const run = server.pool().use((db) =>
        transaction(db, async () => {
          const client = await asPgPool(db).connect();
          await client.query(begin);
          await server.insert(client, 1);
          await client.query({ text: commit });
          client.release();
          throw failure;
        }),
      );
      await expect(run).rejects.toBe(failure);
      expect(await server.ids()).toEqual([]);
    });

    it('passes savepoints through, and rolls back what a released client left open', async () => {
      await server.pool().use(async (db) => {
        const client = await asPgPool(db).connect();
        await client.query('BEGIN');
        await server.insert(client, 1);
        await client.query('SAVEPOINT mine');
        await server.insert(client, 2);
        await client.query('ROLLBACK TO mine');
        expect(await server.ids(client)).toEqual([1]);
        client.release();
        await server.insert(db, 3);
      });
      expect(await server.ids()).toEqual([3]);
    });

    it('starts the next borrower afresh after a client that was never released', async () => {
      const pool = server.pool();
      const stale = await pool.use(async (db) => {
        const client = await asPgPool(db).connect();
        await client.query('BEGIN');
        return client;
      });
      await pool.use((db) =>
        transaction(db, async () => {
          await server.insert(db, 1);
          await stale.query('ROLLBACK');
        }),
      );
      expect(await server.ids()).toEqual([1]);
    });

    it('refuses a transaction statement that belongs to no client', async () => {
      await server.pool().use(async (db) => {
        const pool = asPgPool(db);
        await expect(async () => pool.query('BEGIN')).rejects.toThrow('from connect()');
        await expect((await pool.connect()).query('COMMIT')).rejects.toThrow('needs a BEGIN');
      });
    });

    it('keeps the connection on end(), and discards it on release(true)', async () => {
      const pool = server.pool();
      const id = await pool.use(async (db) => {
        await asPgPool(db).end();
        const client = await asPgPool(db).connect();
        const id = await server.sessionId(client);
        client.release(true);
        return id;
      });
      expect(await pool.use(server.sessionId)).not.toBe(id);
    });
  });
});
