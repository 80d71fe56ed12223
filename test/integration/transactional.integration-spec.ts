import { AsyncResource } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { InjectPooled, Pooled, Transactional, unwrap, UsePooled } from 'nestjs-pool';
import {
  concatMap,
  firstValueFrom,
  lastValueFrom,
  Observable,
  of,
  timeout,
  TimeoutError,
  toArray,
} from 'rxjs';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { gate, mysql, postgres, useDatabase } from './postgres-mysql.fixture.js';
import { dropInFor, ormTransaction, useApps } from './sql-app.fixture.js';

const failure = new Error('no stock');
const fail = () => Promise.reject(failure);
const ignore = () => {};
const aborted = { code: 'TRANSACTION_ABORTED' };
/** Runs a function in no call's context, as a driver's event does. */
const outside = AsyncResource.bind((work: () => any) => work());

for (const driver of [postgres, mysql]) {
  describeWithServer(driver.variable, `transactions on ${driver.name}`, (url) => {
    const server = useDatabase(driver, url);
    const start = useApps(driver, () => server.proxy.url);
    const { insert, ids } = server;

    describe('@Transactional', () => {
      @Injectable()
      class Orders {
        constructor(@InjectPooled('db') readonly db: any) {}

        @Transactional('db')
        async place(work: (db) => unknown, @Pooled('db') db?: any) {
          await insert(this.db, 1);
          return work(db);
        }

        @UsePooled('db', { key: ({ args }) => args[0] })
        @Transactional('db')
        async forTenant(_tenant: string, work: () => unknown) {
          return work();
        }

        @Transactional('db')
        observe(last: number): Observable<unknown> {
          return of(1, last).pipe(concatMap(async (id) => (await insert(this.db, id), id)));
        }

        @Transactional('db')
        async *generate(last: number) {
          for (const id of [1, last]) yield (await insert(this.db, id), id);
        }

        @Transactional('db')
        async observeLater(work: () => Promise<unknown>) {
          return of(1).pipe(concatMap(work));
        }

        @Transactional('db', { maxWaitMillis: 200 })
        watch(onStopped: () => void): Observable<unknown> {
          return new Observable(() => {
            void insert(this.db, 1);
            return onStopped;
          });
        }

        @Transactional('db')
        async *poll(onStopped: () => void) {
          try {
            for (;;) yield await sleep(5);
          } finally {
            onStopped();
          }
        }

        @UsePooled('db')
        async *read(onClosed: () => void) {
          try {
            yield* [1, 2];
          } finally {
            onClosed();
          }
        }
      }
      const keyed = () => ({ factory: driver.factory(() => url), providers: [Orders] });
      const startOrders = async () => {
        const { app, ...rest } = await start({ ...keyed(), config: { maxTotal: 2 } });
        const orders = app.get(Orders);
        const within = (work) => rest.run(work, { key: 'a' });
        return { ...rest, orders, within };
      };

      it('puts handles, drop-ins and nested calls in one transaction', async () => {
        const { orders, orm, run, within } = await startOrders();
        const work = async (db) => {
          await Promise.all([insert(db, 2), insert(orm, 3), run((own) => insert(own, 4))]);
          await insert(unwrap(db), 5);
          expect(await ids()).toEqual([]);
        };
        const failing = within(() => orders.place((db) => work(db).then(fail)));
        await expect(failing).rejects.toBe(failure);
        expect(await ids()).toEqual([]);
        await within(() => orders.place(work));
        expect(await ids()).toEqual([1, 2, 3, 4, 5]);
      });

      it('keeps the transactions of two keys apart', async () => {
        const { orders, orm } = await startOrders();
        const both = orders.forTenant('a', async () => {
          await insert(orm, 1);
          await orders.forTenant('b', () => insert(orm, 2));
          throw failure;
        });
        await expect(both).rejects.toBe(failure);
        expect(await ids()).toEqual([2]);
      });

      it('runs an observable to its end before it commits', async () => {
        const { orders, within } = await startOrders();
        const observe = (last) => within(() => lastValueFrom(orders.observe(last).pipe(toArray())));
        await expect(observe(1)).rejects.toThrow(/duplicate/i);
        expect(await ids()).toEqual([]);
        expect(await observe(2)).toEqual([1, 2]);
        expect(await ids()).toEqual([1, 2]);
      });

      it('yields nothing from a generator whose transaction fails', async () => {
        const { orders, within } = await startOrders();
        await expect(within(() => orders.generate(1).next())).rejects.toThrow(/duplicate/i);
        expect(await ids()).toEqual([]);
      });

      describe.each([
        ['an observable', (orders, last) => firstValueFrom(orders.observe(last))],
        ['a generator', async (orders, last) => (await orders.generate(last).next()).value],
      ])('with %s of which only the first value is read', (_kind, first) => {
        it('does all its work and frees its connection', async () => {
          const { orders, within, pool } = await startOrders();
          expect(await within(() => first(orders, 2))).toBe(1);
          expect([await ids(), pool.holders()]).toEqual([[1, 2], []]);
        });

        it('does all its work in a transaction that it joins', async () => {
          const { orders, transact, pool } = await startOrders();
          expect(await transact(() => first(orders, 2), { key: 'a' })).toBe(1);
          expect([await ids(), pool.holders()]).toEqual([[1, 2], []]);
        });

        it('has the transaction that it joined rolled back if the rest fails', async () => {
          const { orders, transact } = await startOrders();
          const swallowing = transact(() => first(orders, 1).catch(ignore), { key: 'a' });
          await expect(swallowing).rejects.toMatchObject(aborted);
          expect(await ids()).toEqual([]);
        });
      });

      it('runs again for each later subscription to its observable', async () => {
        const { orders, within } = await startOrders();
        let runs = 0;
        const values = await within(async () => {
          const observable = await orders.observeLater(async () => ++runs);
          return [await lastValueFrom(observable), await lastValueFrom(observable)];
        });
        expect(values).toEqual([1, 2]);
      });

      it('stops an endless observable that has lost its subscriber, and rolls back', async () => {
        const { orders, within, pool } = await startOrders();
        const stopped = gate();
        const brokenTeardown = () => {
          stopped.open();
          throw failure;
        };
        const watched = () => firstValueFrom(orders.watch(brokenTeardown).pipe(timeout(20)));
        await expect(within(watched)).rejects.toBeInstanceOf(TimeoutError);
        await stopped.opened;
        await until(() => expect(pool.holders()).toEqual([]));
        expect(await ids()).toEqual([]);
      });

      it.each([
        ['observable', (orders, onStopped) => firstValueFrom(orders.watch(onStopped))],
        ['generator', (orders, onStopped) => orders.poll(onStopped).next()],
      ])('stops an endless %s when the transaction that it joined fails', async (_kind, read) => {
        const { orders, transact } = await startOrders();
        const stopped = gate();
        let reading;
        const work = () => {
          reading = read(orders, stopped.open).catch((error) => error);
          return sleep(20).then(fail);
        };
        await expect(transact(work, { key: 'a' })).rejects.toBe(failure);
        await stopped.opened;
        expect(await reading).toMatchObject(aborted);
      });

      it('closes a half-read generator that joined it when it rolls back', async () => {
        const { orders, transact, pool } = await startOrders();
        const closed = gate();
        const rows = orders.read(closed.open);
        const stalled = transact(() => rows.next(), { key: 'a', maxWaitMillis: 200 });
        await expect(stalled).rejects.toThrow('read or close what it returns');
        await closed.opened;
        await until(() => expect(pool.holders()).toEqual([]));
        await expect(rows.next()).rejects.toMatchObject(aborted);
      });
    });

    describe('a transaction', () => {
      it('takes in its own handle from any async context', async () => {
        const { transact } = await start();
        const work = (db) => outside(() => insert(db, 1)).then(fail);
        await expect(transact(work)).rejects.toBe(failure);
        expect(await ids()).toEqual([]);
      });

      it('adopts a lazy query that its work returns', async () => {
        const { transact, orm } = await start();
        const lazy = { then: (resolve, reject) => insert(orm, 1).then(fail).then(resolve, reject) };
        await expect(transact(() => lazy)).rejects.toBe(failure);
        expect(await ids()).toEqual([]);
      });

      it('rolls back if a call that joined it failed, with that error as the cause', async () => {
        const { transact } = await start();
        const work = (db) => insert(db, 1).then(() => transact(fail).catch(ignore));
        await expect(transact(work)).rejects.toMatchObject({ ...aborted, cause: failure });
        expect(await ids()).toEqual([]);
      });

      it('undoes only a nested call, and none of what its siblings did meanwhile', async () => {
        const { transact, orm } = await start();
        const begun = gate();
        const nested = (db) =>
          insert(db, 1)
            .then(begun.open)
            .then(() => sleep(20))
            .then(fail);
        await transact(() =>
          Promise.all([
            transact(nested, { propagation: 'nested' }).catch(ignore),
            begun.opened.then(() => insert(orm, 2)),
          ]),
        );
        expect(await ids()).toEqual([2]);
      });

      it('commits requiresNew apart, or fails it at once if its callers hold every slot', async () => {
        for (const [maxTotal, stored] of [
          [1, []],
          [2, [2]],
        ] as const) {
          const { transact, orm } = await start({ config: { maxTotal } });
          const apart = () => transact(() => insert(orm, 2), { propagation: 'requiresNew' });
          const error = await transact(() => insert(orm, 1).then(apart).then(fail)).catch((e) => e);
          expect(error).toMatchObject(maxTotal === 1 ? { code: 'POOL_EXHAUSTED' } : failure);
          expect(await ids()).toEqual(stored);
        }
      });

      it('refuses a call that asks for other modes, and lets in one that asks for the same', async () => {
        const { transact } = await start();
        const joinWith = (inner, outer?) => transact(() => transact(() => 'in', inner), outer);
        const usual = driver === postgres ? 'READ COMMITTED' : 'RepeatableRead';
        expect(await joinWith({ isolation: usual })).toBe('in');
        await expect(joinWith({ isolation: 'serializable' })).rejects.toThrow('cannot join it as');
        await expect(joinWith({ readOnly: false }, { readOnly: true })).rejects.toThrow(
          'read-only',
        );
        await expect(transact((db) => insert(db, 1), { readOnly: true })).rejects.toThrow(
          /read.only/i,
        );
      });

      it('waits for calls and statements that nobody awaited', async () => {
        const { transact, run, orm } = await start();
        await transact(() => {
          void run((db) => sleep(30).then(() => insert(db, 1)));
          void insert(orm, 2).then(() => insert(orm, 3));
          void ormTransaction(orm, (client) => sleep(30).then(() => insert(client, 4)));
        });
        expect(await ids()).toEqual([1, 2, 3, 4]);
      });

      it('gives up on a joined call that waits for its commit', async () => {
        const { transact, run } = await start();
        const work = (db) => {
          void run(() => sleep(1).then(() => outcome.catch(ignore)), { holder: 'mailer' });
          return insert(db, 1);
        };
        await run(ignore);
        const outcome = transact(work, { maxWaitMillis: 300 });
        await expect(outcome).rejects.toThrow(/waited 300 ms for "mailer"/);
        expect(await ids()).toEqual([]);
      });

      it('leaves late work on its own after a commit, and refuses it after a failure', async () => {
        const { transact, run, orm } = await start();
        const ended = gate();
        const late: Promise<any>[] = [];
        const leave = (...works) => void late.push(...works.map((work) => ended.opened.then(work)));
        await transact(() => leave(() => insert(orm, 1)));
        await transact(() => {
          leave(
            () => insert(orm, 2),
            () => run((db) => insert(db, 3)),
            () => transact((db) => insert(db, 4)),
            () => transact((db) => insert(db, 5), { propagation: 'requiresNew' }),
            () => run(() => insert(orm, 6), { isolated: true }),
          );
          throw failure;
        }).catch(ignore);
        ended.open();
        const [, refusal, ...rest] = (await Promise.allSettled(late)) as any[];
        expect(refusal.reason).toMatchObject(aborted);
        expect(refusal.reason.message).toMatch(/requiresNew.*isolated/);
        expect(rest.map(({ reason }) => reason?.code)).toEqual([
          aborted.code,
          aborted.code,
          undefined,
          undefined,
        ]);
        expect(await ids()).toEqual([1, 5, 6]);
      });

      it('runs again after a deadlock, even one whose error was replaced', async () => {
        const { transact, orm } = await start({ config: { maxTotal: 2 } });
        await Promise.all([insert(orm, 1), insert(orm, 2)]);
        const locked = [gate(), gate()];
        const bump = (id) => orm.query(`UPDATE ${server.table} SET n = n + 1 WHERE id = ${id}`);
        let attempts = 0;
        const transfer = (from: number, to: number) =>
          transact(
            async () => {
              attempts++;
              await bump(from);
              locked[from - 1].open();
              await locked[to - 1].opened;
              await Promise.all([bump(to).catch(fail), insert(orm, 10 + from)]);
            },
            { retries: 3 },
          );
        await Promise.all([transfer(1, 2), transfer(2, 1)]);
        expect(attempts).toBeGreaterThan(2);
        const rows = await driver.rows(server.admin, `SELECT n FROM ${server.table} ORDER BY id`);
        expect(rows.map(({ n }) => n)).toEqual([2, 2, 0, 0]);
      });

      it('does not run again after any other error', async () => {
        const { transact } = await start();
        let attempts = 0;
        await expect(transact(() => (attempts++, fail()), { retries: 3 })).rejects.toBe(failure);
        expect(attempts).toBe(1);
      });

      it('says that the outcome is unknown if the connection is lost during COMMIT', async () => {
        const { transact } = await start();
        let attempts = 0;
        const work = async (db) => {
          attempts++;
          await insert(db, 1);
          const { stream } = unwrap(db).connection;
          const write = stream.write.bind(stream);
          stream.write = (...args) => (
            setImmediate(() => server.proxy.cut()),
            write(...args),
            stream.pause(),
            stream.destroy(new Error('reset'))
          );
        };
        const error = await transact(work, { retries: 3 }).catch((e) => e);
        expect(error.code).toBe('TRANSACTION_OUTCOME_UNKNOWN');
        expect(error.message).toContain('outcome is unknown');
        expect(attempts).toBe(1);
      });

      it('fails when its connection is revoked, even if its work never ends', async () => {
        const { transact, pool, orm } = await start();
        const work = async () => {
          await insert(orm, 1);
          await pool.revoke(pool.holders()[0].id);
          await gate().opened;
        };
        await expect(transact(work)).rejects.toMatchObject({ code: 'LEASE_ENDED' });
        expect(await ids()).toEqual([]);
      });

      it.each([false, true])(
        'keeps parallel statements with parameters inside, pipelined: %p',
        async (on) => {
          const settings = driver === postgres ? { pipeline: on } : { pipelining: on };
          const { transact, run, orm } = await start({
            factory: driver.factory({ [driver.urlOption]: url, ...settings }),
          });
          const add = (db, id: number, table = server.table) =>
            driver === postgres
              ? db.query(`INSERT INTO ${table} (id) VALUES ($1)`, [id])
              : db.execute(`INSERT INTO ${table} (id) VALUES (?)`, [id]);
          const addThree = (db, first: number) =>
            Promise.all([add(db, first), add(orm, first + 1), add(db, first + 2)]);
          await expect(transact((db) => addThree(db, 1).then(fail))).rejects.toBe(failure);
          const misspelt = (db) => Promise.all([add(db, 1), add(db, 2, 'nowhere'), add(db, 3)]);
          await expect(transact(misspelt)).rejects.toThrow('nowhere');
          await transact((db) => addThree(db, 4));
          await run((db) => Promise.allSettled([add(db, 1, 'nowhere'), addThree(db, 7)]));
          expect(await ids()).toEqual([4, 5, 6, 7, 8, 9]);
        },
      );

      it('fails when its connection is reclaimed', async () => {
        const { transact, pool, orm } = await start();
        const work = async () => {
          await insert(orm, 1);
          pool.setAbandonedConfig({
            removeAbandonedOnMaintenance: true,
            removeAbandonedTimeout: '1ms',
          });
          await until(async () => (await pool.evict(), expect(pool.holders()).toEqual([])));
          await expect(insert(orm, 2)).rejects.toMatchObject({ code: 'LEASE_ENDED' });
        };
        await expect(transact(work)).rejects.toMatchObject({ code: 'LEASE_ENDED' });
        expect(await ids()).toEqual([]);
      });
    });

    describe("an ORM's own transaction", () => {
      it('joins the one around it, even beside another', async () => {
        const { transact, orm } = await start();
        const save = (id) => ormTransaction(orm, (client) => insert(client, id));
        await expect(transact(() => Promise.all([save(1), save(2)]).then(fail))).rejects.toBe(
          failure,
        );
        await transact(() => Promise.all([save(3), save(4)]));
        expect(await ids()).toEqual([3, 4]);
      });

      it('makes that one roll back if it does', async () => {
        const { transact, orm } = await start();
        const work = () => insert(orm, 1).then(() => ormTransaction(orm, fail).catch(ignore));
        await expect(transact(work)).rejects.toMatchObject(aborted);
        expect(await ids()).toEqual([]);
      });

      it('leaves no lease behind if it is refused and never releases its client', async () => {
        const { transact, orm, pool } = await start();
        const askForMore = (client) => client.query('SET TRANSACTION ISOLATION LEVEL SERIALIZABLE');
        await transact(() => expect(orm.connect().then(askForMore)).rejects.toThrow('cannot join'));
        await expect(transact(() => orm.connect().then(fail))).rejects.toBe(failure);
        await until(() => expect(pool.holders()).toEqual([]));
      });

      it('cannot commit transaction() by way of a handle', async () => {
        const { run } = await start();
        const work = async (db) => {
          for (const sql of ['BEGIN', `INSERT INTO ${server.table} (id) VALUES (1)`, 'COMMIT'])
            await db.query(sql);
          await expect(db.query('COMMIT')).rejects.toMatchObject(aborted);
        };
        await expect(run((db) => driver.transaction(db, work))).rejects.toThrow('ended before');
        expect(await ids()).toEqual([]);
      });

      it("fails the whole if its savepoint undoes another branch's write", async () => {
        const { transact, orm } = await start();
        const undo = (between) =>
          transact(() =>
            ormTransaction(orm, async (client) => {
              await client.query('SAVEPOINT mine');
              await between(client);
              await client.query('ROLLBACK TO SAVEPOINT mine');
            }),
          );
        await undo((client) => insert(client, 1));
        await expect(undo(() => insert(orm, 2))).rejects.toThrow('ROLLBACK TO SAVEPOINT');
      });

      it('lets no other branch write on after its rollback', async () => {
        const { orm } = await start();
        const write = async (client) => {
          for (const id of [1, 2, 3]) await insert(client, id);
        };
        const work = (client) => Promise.all([write(client), fail()]);
        await expect(ormTransaction(orm, work)).rejects.toBe(failure);
        expect(await ids(orm)).toEqual([]);
      });
    });

    describe('a call beside a transaction on the same lease', () => {
      const beside = {
        'transaction()': (context, db, work) => driver.transaction(db, work),
        'PoolService.transaction()': (context, _db, work) => context.transact(work),
        "an ORM's transaction": (context, _db, work) => ormTransaction(context.orm, work),
        'a BEGIN sent by hand': (context, _db, work) =>
          context.run((db) =>
            ormTransaction(
              { connect: () => ({ query: (sql) => db.query(sql), release: ignore }) },
              work,
            ),
          ),
      };

      it.each(Object.keys(beside))('is not rolled back with %s', async (kind) => {
        const context = await start();
        const begun = gate();
        const work = (db) =>
          insert(db, 1)
            .then(begun.open)
            .then(() => sleep(30))
            .then(fail);
        await context.run((db) =>
          Promise.all([
            beside[kind](context, db, work).catch(ignore),
            begun.opened.then(() => insert(db, 2)),
            begun.opened.then(() => context.run((own) => insert(own, 3))),
            begun.opened.then(() => insert(context.orm, 4)),
          ]),
        );
        expect(await ids()).toEqual([2, 3, 4]);
      });

      it.each(Object.keys(beside))(
        'gives up on %s that waits for it, naming both',
        async (kind) => {
          const context = await start();
          await context.run(ignore);
          await context.pool.reconfigure({ maxWaitMillis: 200 });
          const begun = gate();
          const outcome = context.run((db) => {
            const options = { holder: 'loader', maxWaitMillis: 200 };
            const loaded = begun.opened.then(() => context.run((own) => insert(own, 2), options));
            return beside[kind](context, db, () => (begun.open(), loaded));
          });
          await expect(outcome).rejects.toThrow(
            /"loader" waited 200 ms .* transaction of "PoolService/,
          );
          expect(await ids()).toEqual([]);
        },
      );

      it('gets another connection if there is one', async () => {
        const { run, transact } = await start({ config: { maxTotal: 2 } });
        const begun = gate();
        await run(() => {
          const loaded = begun.opened.then(() => transact((db) => insert(db, 2)));
          return transact(() => (begun.open(), loaded));
        });
        expect(await ids()).toEqual([2]);
      });

      it("leads the caller's handle to a transaction that had to take another lease", async () => {
        const { run, transact, orm } = await start({ config: { maxTotal: 2 } });
        await run(async (db) => {
          const client = await orm.connect();
          await expect(transact(() => insert(db, 1).then(fail))).rejects.toBe(failure);
          client.release();
        });
        expect(await ids()).toEqual([]);
      });

      it('is kept out on a bare connection from pool.use() too, where drop-ins join', async () => {
        const pool = server.pool({ abandoned: null });
        const orm = dropInFor(driver, pool);
        const begun = gate();
        const work = () =>
          insert(orm, 1)
            .then(begun.open)
            .then(() => sleep(30))
            .then(fail);
        await pool.use((db) =>
          Promise.all([
            driver.transaction(db, work).catch(ignore),
            begun.opened.then(() => insert(db, 2)),
          ]),
        );
        expect(await ids()).toEqual([2]);
      });
    });

    describe('afterCommit', () => {
      it('runs after the outermost commit, outside it, and never after a rollback', async () => {
        const { pools, transact, orm } = await start();
        const calls: string[] = [];
        const note = (name: string) => () => pools.afterCommit('db', () => calls.push(name));
        note('at once')();
        await transact(() => (note('failed')(), fail())).catch(ignore);
        await transact(async () => {
          await transact(note('joined'));
          await transact(note('nested'), { propagation: 'nested' });
          await transact(() => (note('undone')(), fail()), { propagation: 'nested' }).catch(ignore);
          pools.afterCommit('db', fail);
          pools.afterCommit('db', () => insert(orm, 1));
          expect(calls).toEqual(['at once']);
        });
        expect(calls).toEqual(['at once', 'joined', 'nested']);
        await until(async () => expect(await ids()).toEqual([1]));
      });
    });
  });
}
