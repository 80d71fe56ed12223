import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Inject, Injectable, UseGuards } from '@nestjs/common';
import { Pooled, PoolService, Transactional, UsePooled, UseReplica } from 'nestjs-pool';
import { instrumentPool } from 'nestjs-pool/otel';
import { openSandbox } from 'nestjs-pool/testing';
import { defer, firstValueFrom, type Observable } from 'rxjs';
import { gate, mysql, postgres } from '../integration/postgres-mysql.fixture.js';
import { dropInFor, ormTransaction } from '../integration/sql-app.fixture.js';
import { ADAPTERS, startApp } from '../nest/start-app.js';
import { describeWithServer } from '../support/servers.js';
import { series } from '../telemetry/sdk.js';
import { DRIVERS, soon, toolsOf, useCluster } from './cluster.js';

const A_REPLICA = expect.stringMatching(/^db-\d$/);

for (const driver of DRIVERS) {
  describeWithServer(driver.variable, `routing to replicas on ${driver.name}`, () => {
    const cluster = useCluster(driver);
    const { where, insert, sees } = cluster;
    const READ_ONLY = driver === mysql ? 'START TRANSACTION READ ONLY' : 'BEGIN READ ONLY';

    async function whilePaused(work: () => Promise<unknown>) {
      await cluster.setReplaying(false);
      await work().finally(() => cluster.setReplaying(true));
    }

    describe('a declared read', () => {
      it('reaches a replica through a drop-in or a handle, and nothing else does', async () => {
        const { orm, pool, pools, onReplica, fallbacks } = await cluster.start();
        await instrumentPool(pool);

        expect(await onReplica(() => where(orm))).toEqual(A_REPLICA);
        expect(await onReplica(() => pools.run('db', where))).toEqual(A_REPLICA);
        expect(await where(dropInFor(driver, pool, { replica: 'true' }))).toEqual(A_REPLICA);
        expect([await where(orm), await pools.run('db', where)]).toEqual(['db', 'db']);

        expect(await fallbacks()).toEqual({});
        const all = await series();
        const reads = cluster.names.map((name) => all[`nestjs_pool.replica.reads db ${name}`]);
        expect(reads.reduce((a, b) => a + b)).toBe(3);
      });

      it("goes to the test's sandbox while one is open", async () => {
        const { orm, pool, pools, onReplica, states } = await cluster.start();
        const sandbox = await openSandbox(pool);
        const id = await insert(orm);
        const snapshot = () => pools.transaction('db', (db) => sees(db, id), { readOnly: true });

        expect(await onReplica(() => sees(orm, id))).toBe(true);
        expect(await onReplica(snapshot)).toBe(true);
        expect(await sees(dropInFor(driver, pool, { replica: true }), id)).toBe(true);
        await soon(async () => expect(new Set(await states())).toEqual(new Set(['ready'])));

        await sandbox.close();
        expect(await sees(orm, id)).toBe(false);
        expect(await onReplica(() => where(orm))).toEqual(A_REPLICA);
      });

      it('is declared by the decorator, in either order and for any kind of result', async () => {
        @Injectable()
        class Reports {
          orm: any;

          @UseReplica('db')
          @UsePooled('db')
          async above(@Pooled('db') db?) {
            return where(db);
          }

          @UsePooled('db')
          @UseReplica('db')
          async below(@Pooled('db') db?) {
            return where(db);
          }

          @Transactional('db', { readOnly: true })
          @UseReplica('db')
          async snapshot() {
            return where(this.orm);
          }

          @UseReplica('db')
          observable(): Observable<unknown> {
            return defer(() => where(this.orm));
          }

          @UseReplica('db')
          async *generator() {
            yield await where(this.orm);
          }
        }
        const { app, orm } = await cluster.start({ providers: [Reports] });
        const reports = Object.assign(app.get(Reports), { orm });

        const found = [await reports.above(), await reports.below(), await reports.snapshot()];
        found.push((await firstValueFrom(reports.observable())) as string);
        for await (const each of reports.generator()) found.push(each);

        expect(found).toEqual(Array(5).fill(A_REPLICA));
      });

      it('goes to the primary of a pool that has no replicas', async () => {
        const { orm, onReplica, health } = await cluster.boot({ sources: [cluster.primary.url] });

        expect(await onReplica(() => where(orm))).toBe('db');
        expect((await health.check()).db.readReplicas).toBeUndefined();
      });

      it("joins the primary's transaction, or its lease", async () => {
        const { orm, pools, onReplica, fallbacks } = await cluster.start();

        await pools.transaction('db', async () => {
          const id = await insert(orm);
          expect(await onReplica(() => sees(orm, id))).toBe(true);
        });
        expect(await pools.run('db', () => onReplica(() => where(orm)))).toBe('db');

        expect(await fallbacks()).toEqual({ transaction: 1, lease: 1 });
      });

      it('stays inside a transaction that its caller began on a handle', async () => {
        const { orm, pools, onReplica } = await cluster.start({ config: { maxWaitMillis: 5000 } });

        await pools.run('db', async (db: any) => {
          await db.query('BEGIN');
          const id = await insert(db);
          expect(await onReplica(async () => [await sees(orm, id), await sees(db, id)])).toEqual([
            true,
            true,
          ]);
          await db.query('ROLLBACK');
        });
      });

      it('is cancelled on its replica, running or waiting, and the connection is kept', async () => {
        const [replica] = cluster.replicas;
        const sources = [cluster.primary.url, replica.url];
        const { orm, pool, pools, onReplica } = await cluster.start({
          sources,
          config: { maxTotal: 1 },
        });
        const [{ id }] = await onReplica(() => driver.rows(orm, driver.sql.sessionId));
        const sleeping = () => replica.query(driver.sql.sleeping(id));
        // A bare BENCHMARK() that is killed succeeds. The word is how the statement is found.
        const sql =
          driver === mysql ? "SELECT SLEEP(25), 'BENCHMARK' FROM items" : driver.sql.sleep;
        const controller = new AbortController();
        const slow = () =>
          pools
            .cancellable(() => onReplica(() => orm.query(sql)), {
              signal: controller.signal,
            })
            .catch((error) => error.code);

        const outcomes = [slow(), slow()];
        await soon(async () => expect(await sleeping()).toHaveLength(1));
        expect(pools.get('db-1').holders()).toMatchObject([{ sql: { state: 'running' } }]);
        controller.abort();

        expect(await Promise.all(outcomes)).toEqual(['CALL_CANCELLED', 'CALL_CANCELLED']);
        expect(await sleeping()).toHaveLength(0);
        expect(await onReplica(() => driver.rows(orm, driver.sql.sessionId))).toEqual([{ id }]);
        expect(pool.stats().borrowedCount).toBe(0);
      });

      it('begins only a read-only transaction on a replica', async () => {
        const { orm, pools, onReplica } = await cluster.start();
        const ours = (options) => onReplica(() => pools.transaction('db', where, options));
        const theirs = (begin) => onReplica(() => ormTransaction(orm, where, begin));

        expect(await ours({ readOnly: true })).toEqual(A_REPLICA);
        expect(await theirs(READ_ONLY)).toEqual(A_REPLICA);
        expect(await ours({})).toBe('db');
        expect(await ours({ readOnly: true, isolation: 'serializable' })).toBe('db');
        expect(await theirs('BEGIN')).toBe('db');
        expect(await pools.transaction('db', where, { readOnly: true })).toBe('db');
      });

      it("commits and rolls back an ORM's transaction on the primary", async () => {
        const { orm, pools, onReplica } = await cluster.start();
        let lost = 0;

        const kept = await onReplica(() => ormTransaction(orm, insert));
        const failing = async (client) =>
          Promise.reject(new Error(`${(lost = await insert(client))}`));
        await expect(onReplica(() => ormTransaction(orm, failing))).rejects.toThrow(/^\d+$/);

        expect([await sees(orm, kept), await sees(orm, lost)]).toEqual([true, false]);
        await soon(() => expect(pools.names().flatMap((n) => pools.get(n).holders())).toEqual([]));
      });

      it("begins a transaction on the primary under a replica's lease", async () => {
        const { orm, pools, onReplica } = await cluster.start();
        const under = (work) => onReplica(() => pools.run('db', work));

        const ids = [
          await under(() => pools.transaction('db', insert)),
          await under(() => ormTransaction(orm, insert)),
          await under((db) => driver.transaction(db, insert)),
        ];

        for (const id of ids) expect(await sees(orm, id)).toBe(true);
      });

      it("keeps its priority in a replica's queue, and does not overflow to the primary", async () => {
        const sources = [cluster.primary.url, cluster.replicas[0].url];
        const { pools, onReplica } = await cluster.start({ sources, config: { maxTotal: 1 } });
        const blocker = await pools.get('db-1').borrow();
        const served: unknown[] = [];
        const read = (priority: number) =>
          onReplica(() =>
            pools.run('db', async (db) => served.push([priority, await where(db)]), { priority }),
          );

        const reads = [read(1), read(9), read(5)];
        await blocker.release();
        await Promise.all(reads);

        expect(served).toEqual([9, 5, 1].map((priority) => [priority, 'db-1']));
      });

      it("runs the drop-in's connect listeners on the replica's connection", async () => {
        const { orm, onReplica } = await cluster.start();
        const [event, set, get] =
          driver === mysql
            ? ['connection', "SET @mark = 'set'", 'SELECT @mark AS mark']
            : ['connect', "SET app.mark = 'set'", "SELECT current_setting('app.mark') AS mark"];
        orm.on(event, (client) => void client.query(set));

        expect(await onReplica(() => driver.rows(orm, get))).toEqual([{ mark: 'set' }]);
      });
    });

    describe('a write', () => {
      it('is read by its own call tree while replay is paused, and by no other', async () => {
        const { orm, pool, pools, onReplica, fallbacks } = await cluster.start();
        const reader = dropInFor(driver, pool, { replica: true });

        await whilePaused(async () => {
          const id = await onReplica(async () => {
            expect(await where(orm)).toEqual(A_REPLICA);
            const own = await pools.transaction('db', insert);
            expect([await sees(orm, own), await sees(reader, own)]).toEqual([true, true]);
            return own;
          });
          expect(await onReplica(() => sees(orm, id))).toBe(false);
        });

        expect(await fallbacks()).toEqual({ transaction: 1, write: 2 });
      });

      it('is read by the rest of a job that is only cancellable', async () => {
        const { orm, pools, onReplica } = await cluster.start();
        const job = async () => {
          const id = await insert(orm);
          return onReplica(() => sees(orm, id));
        };

        await whilePaused(async () => expect(await pools.cancellable(job)).toBe(true));
      });

      it('is read through a handle and a client that were on the replica before it', async () => {
        const { orm, pools, onReplica } = await cluster.start();

        await whilePaused(async () => {
          await onReplica(() =>
            pools.run('db', async (db) => {
              expect(await where(db)).toEqual(A_REPLICA);
              const id = await pools.transaction('db', insert);
              expect([await sees(db, id), await sees(orm, id)]).toEqual([true, true]);
            }),
          );
          await onReplica(async () => {
            const client = await orm.connect();
            expect(await where(client)).toEqual(A_REPLICA);
            expect(await sees(client, await pools.transaction('db', insert))).toBe(true);
            client.release();
          });
        });
        await soon(() => expect(pools.names().flatMap((n) => pools.get(n).holders())).toEqual([]));
      });

      it('moves a lease once, with its statements in order, on a primary of one connection', async () => {
        const { orm, pools, onReplica, fallbacks } = await cluster.start({
          config: { maxTotal: 1 },
        });

        await whilePaused(() =>
          onReplica(() =>
            pools.run('db', async (db: any) => {
              const [, lost] = await Promise.all([db.query('BEGIN'), insert(db)]);
              await db.query('ROLLBACK');
              await db.query('BEGIN');
              const alsoLost = await insert(orm);
              await db.query('ROLLBACK');
              const kept = await insert(orm);

              const seen = await Promise.all([lost, alsoLost, kept].map((id) => sees(db, id)));
              expect(seen).toEqual([false, false, true]);
            }),
          ),
        );

        expect(await fallbacks()).toMatchObject({ transaction: 2 });
        await soon(() => expect(pools.names().flatMap((n) => pools.get(n).holders())).toEqual([]));
      });

      it("is refused on a client whose session's settings would be left behind", async () => {
        const { orm, pool, onReplica } = await cluster.start();

        await onReplica(async () => {
          const client = await orm.connect();
          await client.query(driver === mysql ? 'SET @tenant = 1' : 'SET app.tenant = 1');
          await expect(client.query('BEGIN')).rejects.toMatchObject({
            code: 'REPLICA_READ_ONLY',
            message: expect.stringMatching(/cannot follow it to the primary/),
          });
        });

        expect(pool.stats().borrowedCount).toBe(0);
      });

      it("fails with the primary's refusal if the lease cannot move, and frees the replica", async () => {
        const { orm, pool, pools, onReplica } = await cluster.start();
        pool.reconfigure({ maxWaitMillis: 50 });
        pool.pause();

        await expect(onReplica(() => ormTransaction(orm, insert))).rejects.toMatchObject({
          code: 'POOL_TIMEOUT',
        });
        await soon(() => expect(pools.names().flatMap((n) => pools.get(n).holders())).toEqual([]));
      });

      if (driver === mysql) {
        it('is read by execute() after a move, and never by what the replica prepared', async () => {
          const { pools, onReplica } = await cluster.start();

          await onReplica(() =>
            pools.run('db', async (db: any) => {
              const executing = { query: (sql) => db.execute(sql) };
              const prepared = await db.prepare('SELECT 1');
              expect(await where(executing)).toBe('db-1');
              await pools.transaction('db', insert);

              expect(await where(executing)).toBe('db');
              await expect(prepared.execute([])).rejects.toThrow(/prepared on another connection/);
            }),
          );
        });
      }

      it.each(ADAPTERS)(
        "is read by the rest of its request on %s, a guard's too",
        async (adapter) => {
          const written: number[] = [];
          @Injectable()
          class Writing {
            constructor(@Inject('orm') private readonly orm) {}
            canActivate = async () => written.push(await insert(this.orm)) > 0;
          }
          @Controller()
          class Routes {
            constructor(@Inject('orm') private readonly orm) {}

            @Get('guarded')
            @UseGuards(Writing)
            @UseReplica('db')
            async guarded() {
              return { sees: await sees(this.orm, written.at(-1)!) };
            }

            @Get('write')
            async write() {
              const id = await insert(this.orm);
              return { sees: await this.find(id) };
            }

            @Get('read')
            async read() {
              // A read on the primary is no write.
              await where(this.orm);
              return { sees: await this.find(written.at(-1)!) };
            }

            @UseReplica('db')
            find(id: number) {
              return sees(this.orm, id);
            }
          }
          const [db, ...pools] = cluster.definitions();
          const orm = {
            provide: 'orm',
            inject: [PoolService],
            useFactory: (service) => dropInFor(driver, service.get('db')),
          };
          const { app, get } = await startApp(adapter, {
            db,
            pools,
            controllers: [Routes],
            providers: [orm],
          });
          await toolsOf(driver, app).allReady();

          await whilePaused(async () => {
            const answers: string[] = [];
            for (const path of ['/guarded', '/write', '/read'])
              answers.push((await get(path)).text);
            expect(answers).toEqual([true, true, false].map((each) => `{"sees":${each}}`));
          });
        },
      );

      it('that reaches a replica names the decorator, stores nothing and starts no failover', async () => {
        const sources = [cluster.primary.url, cluster.replicas[0].url];
        const options = driver === mysql ? { resetSession: true } : undefined;
        const { orm, pools, onReplica } = await cluster.start({
          sources,
          options,
          config: { maxTotal: 1 },
        });
        const write = (db) => db.query('INSERT INTO items VALUES (-1)');

        for (const work of [() => write(orm), () => pools.run('db', write), () => write(orm)]) {
          await expect(onReplica(work)).rejects.toMatchObject({
            code: 'REPLICA_READ_ONLY',
            pool: 'db',
            message: expect.stringMatching(/"db-1".*@UseReplica\(\)/),
            cause: { message: expect.stringMatching(/read.only/i) },
          });
        }

        expect(await onReplica(() => sees(orm, -1))).toBe(false);
        expect(pools.names().map((name) => pools.get(name).stats().destroyedCount)).toEqual([0, 0]);
      });
    });

    it('leaves a replica that falls behind, and returns when it has caught up', async () => {
      const { orm, onReplica, fallbacks } = await cluster.start({ maxLagMillis: 500 });

      await whilePaused(async () => {
        const id = await insert();
        const deadline = performance.now() + 500;
        await soon(() => expect(performance.now()).toBeGreaterThan(deadline));
        expect(await onReplica(() => sees(orm, id))).toBe(true);
        await soon(async () => {
          await onReplica(() => where(orm));
          expect(await fallbacks()).toHaveProperty('lagging');
        });
      });

      await soon(async () => expect(await onReplica(() => where(orm))).toEqual(A_REPLICA));
    });

    it('routes a keyed pool by the same key, with one set of checks for all keys', async () => {
      const proxy = await cluster.proxyTo(cluster.replicas[0]);
      const asked: string[] = [];
      const sources = [() => cluster.primary.url, (key) => (asked.push(key), proxy.url)];
      const { pools, onReplica, states } = await cluster.boot({ sources });
      const read = (key: string) => onReplica(() => pools.run('db', where, { key }));
      const keys = ['a', 'b', 'c', 'd', 'e', 'f'];

      expect([await states('a'), await read('a')]).toEqual([['unknown'], 'db']);
      for (const key of keys) await soon(async () => expect(await read(key)).toBe('db-1'));

      expect(new Set(asked)).toEqual(new Set(keys));
      expect(await states()).toEqual(['ready']);
      await soon(() => expect(proxy.open).toBe(keys.length + 1));
    });

    it('is not misled by keys that lead nowhere, and looks only a few up at once', async () => {
      let asked = 0;
      const only = (url) => (key) =>
        key === 'real' ? url : Promise.reject(new Error(`${++asked}`));
      const sources = [only(cluster.primary.url), only(cluster.replicas[0].url)];
      const { pool, pools, onReplica, states } = await cluster.boot({ sources });
      const read = (key: string) => onReplica(() => pools.run('db', where, { key }));
      await soon(async () => expect(await read('real')).toBe('db-1'));

      const outcomes = await Promise.allSettled(
        Array.from({ length: 50 }, (_, n) => read(`x${n}`)),
      );

      expect(new Set(outcomes.map(({ status }) => status))).toEqual(new Set(['rejected']));
      expect(asked - pool.stats().createFailedCount).toBeLessThanOrEqual(8);
      expect([await states(), await read('real')]).toEqual([['ready'], 'db-1']);
    });

    it("keeps one key's reads on its replica while another's is down", async () => {
      const proxy = await cluster.proxyTo(cluster.replicas[0]);
      proxy.refuse();
      const replicaOf = (key) => (key === 'unlucky' ? proxy.url : cluster.replicas[0].url);
      const sources = [() => cluster.primary.url, replicaOf];
      const { pools, onReplica, states } = await cluster.boot({ sources });
      const read = (key: string) => onReplica(() => pools.run('db', where, { key }));

      await soon(async () =>
        expect([await read('lucky'), await read('unlucky'), await states('unlucky')]).toEqual([
          'db-1',
          'db',
          ['down'],
        ]),
      );
      proxy.heal();
      await soon(async () => expect(await read('unlucky')).toBe('db-1'));
    });

    if (driver !== postgres) return;

    it('takes the least busy replica, and stays on it', async () => {
      const { orm, pools, onReplica } = await cluster.start();
      const { open, opened } = gate();
      const first = await pools.get('db-1').borrow();

      const reading = onReplica(async () => [await where(orm), await opened, await where(orm)]);
      const others = [await pools.get('db-2').borrow(), await pools.get('db-2').borrow()];
      await first.release();
      open();

      expect(await reading).toEqual(['db-2', undefined, 'db-2']);
      expect(await onReplica(() => where(orm))).toBe('db-1');
      await Promise.all(others.map((lease) => lease.release()));
    });

    it('goes on from the primary, not from another replica, when its own drops out', async () => {
      const { orm, pools, onReplica } = await cluster.start();

      await onReplica(async () => {
        const own = pools.get(await where(orm));
        own.pause();
        expect(await where(orm)).toBe('db');
        own.resume();
        expect(await where(orm)).toBe('db');
      });
    });

    it("caches a replica's statements, through a migration on the primary", async () => {
      await cluster.primary.query('CREATE TABLE cached AS SELECT 1 AS id');
      await cluster.caughtUp();
      const sources = [cluster.primary.url, cluster.replicas[0].url];
      const options = { poolPreparedStatements: true };
      const { orm, pools, onReplica } = await cluster.start({ sources, options });
      const read = async () => (await orm.query('SELECT * FROM cached WHERE id = $1', [1])).rows;
      const inSnapshot = () => pools.transaction('db', read, { readOnly: true });

      for (const [index, work] of [read, inSnapshot].entries()) {
        for (let turn = 0; turn < 10; turn++) await onReplica(work);
        await cluster.primary.query(`ALTER TABLE cached ADD c${index} int DEFAULT 7`);
        await cluster.caughtUp();
        expect(await onReplica(work)).toMatchObject([{ id: 1, [`c${index}`]: 7 }]);
      }
      for (let turn = 0; turn < 10; turn++) {
        const write = onReplica(() => orm.query('DELETE FROM cached WHERE id = $1', [1]));
        await expect(write).rejects.toMatchObject({ code: 'REPLICA_READ_ONLY' });
      }

      expect(pools.get('db-1').stats().statementCache!.hitCount).toBeGreaterThan(0);
      expect(pools.get('db').stats().borrowedCount).toBe(0);
    });

    it("gives a replica's connection the tenant's settings", async () => {
      const tenants = new AsyncLocalStorage<string>();
      const options = { session: () => ({ 'app.tenant': tenants.getStore() }) };
      const { orm, pools, onReplica } = await cluster.start({ options, config: { maxTotal: 1 } });
      const sql = "SELECT current_setting('app.tenant') AS tenant, pg_is_in_recovery() AS standby";
      const names = Array.from({ length: 20 }, (_, index) => `t${index % 5}`);

      const rows = await Promise.all(
        names.map((name, index) =>
          tenants.run(name, () =>
            onReplica(() =>
              index % 2 ? driver.rows(orm, sql) : pools.run('db', (db) => driver.rows(db, sql)),
            ),
          ),
        ),
      );

      expect(rows.flat()).toEqual(names.map((tenant) => ({ tenant, standby: true })));
    });
  });
}
