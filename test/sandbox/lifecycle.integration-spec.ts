import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, it, jest } from '@jest/globals';
import { Controller, Injectable, Param, Post, UseGuards } from '@nestjs/common';
import { Transactional } from 'nestjs-pool';
import { GenericObjectPool } from 'nestjs-pool/core';
import { assertNoLeases, openSandbox } from 'nestjs-pool/testing';
import { gate, mysql, postgres } from '../integration/postgres-mysql.fixture.js';
import { dropInFor } from '../integration/sql-app.fixture.js';
import { ADAPTERS, startApp as startServer } from '../nest/start-app.js';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { ended, pause, refused, useSandboxes } from './sandbox.fixture.js';

const errorOf = (work: Promise<unknown>) => work.catch((error) => error);

for (const driver of [postgres, mysql]) {
  describeWithServer(driver.variable, `a sandbox's life on ${driver.name}`, (url) => {
    const { server, start, startApp, open } = useSandboxes(driver, url);
    const { insert, ids } = server;

    it('starts each test clean on one connection, and leaves the pool as it was', async () => {
      const pool = server.pool({ config: { maxTotal: 2, minIdle: 2 } });
      await pool.preparePool();
      const sessions = new Set();
      for (const id of [1, 2, 3]) {
        const sandbox = await open(pool);
        await pool.use((db) => insert(db, id));
        sessions.add(await pool.use(server.sessionId));
        expect(await pool.use(ids)).toEqual([id]);
        await Promise.all([sandbox.close(), sandbox.close()]);
      }
      expect(sessions.size).toBe(1);
      await pool.use((db) => insert(db, 4));
      expect(await ids()).toEqual([4]);
      await server.admin.query(`DELETE FROM ${server.table}`);
    });

    it('covers one key of a keyed pool', async () => {
      const pool = server.keyedPool(() => url);
      const [a, b] = [await open(pool, { key: 'a' }), await open(pool, { key: 'b' })];
      for (const [id, key] of ['a', 'b', 'c'].entries())
        await pool.use(key, (db) => insert(db, id));
      expect(await pool.use('a', ids)).toEqual([0, 2]);
      await a.close();
      expect(await pool.use('b', ids)).toEqual([1, 2]);
      await b.close();
      expect(await ids()).toEqual([2]);
      await server.admin.query(`DELETE FROM ${server.table}`);
    });

    it('covers a borrow that does not wait for it to open', async () => {
      const pool = server.pool();
      await pool.use(ids);
      await Promise.all([open(pool), pool.use((db) => insert(db, 1))]);
      expect(await pool.use(ids)).toEqual([1]);
    });

    it('refuses a second sandbox, but waits for one that is closing', async () => {
      const { pool, orm, sandbox } = await start();
      await insert(orm, 1);
      const error = await errorOf(openSandbox(pool));
      expect(error).toMatchObject({
        ...refused,
        message: expect.stringContaining('did not close()'),
      });
      expect(await ids(orm)).toEqual([1]);
      void sandbox.close();
      await open(pool);
      expect(await ids(orm)).toEqual([]);
    });

    it('waits a moment for holders, and then names them', async () => {
      const pool = server.pool();
      const lease = await pool.borrow({ holder: 'seed' });
      const error = await errorOf(openSandbox(pool));
      expect(error).toMatchObject({ ...refused, message: expect.stringContaining('"seed"') });
      await ids(lease.value);
      await Promise.all([open(pool), pause(20).then(() => lease.release())]);
      await pool.use((db) => insert(db, 1));
    });

    it('shows its leases as the pool’s own', async () => {
      const { pool, sandbox } = await start();
      await pool.borrow({ holder: 'leak' });
      expect(() => assertNoLeases(pool)).toThrow('"leak"');
      await sandbox.close();
      assertNoLeases(pool);
    });

    it('fails the test if its connection is lost, and the next opens another', async () => {
      const { pool, orm, sandbox } = await start();
      await insert(orm, 1);
      await server.kill(await server.sessionId(orm));
      await until(() => expect(ids(orm)).rejects.toMatchObject(ended));
      await expect(insert(orm, 2)).rejects.toMatchObject(ended);
      await expect(sandbox.close()).rejects.toMatchObject(ended);

      const second = await open(pool);
      const kept = await server.sessionId(orm);
      await second.close();
      await server.kill(kept);
      await open(pool);
      expect(await ids(orm)).toEqual([]);
    });

    it('reports a server that cannot be reached, and can be opened later', async () => {
      let source = url.replace(/:\d+\//, `:${new URL(server.proxy.url).port}/`);
      const pool = server.keyedPool(() => source);
      await server.proxy.close();
      await expect(openSandbox(pool, { key: 'a' })).rejects.toMatchObject({ code: 'ECONNREFUSED' });
      source = url;
      await open(pool, { key: 'a' });
      await pool.use('a', (db) => insert(db, 1));
    });

    it('ends with the app, and leaves no connection', async () => {
      const { app, orm, pool, sandbox } = await start();
      await insert(orm, 1);
      const id = await server.sessionId(orm);
      await app.close();
      await until(async () => expect(await server.isAlive(id)).toBe(false));
      await sandbox.close();
      await expect(openSandbox(pool)).rejects.toMatchObject({ code: 'POOL_CLOSED' });
    });

    it('stops a running statement, and those who wait, at close()', async () => {
      const { orm, pool, sandbox } = await start({ config: { maxTotal: 2 } });
      const client = await orm.connect();
      const { id, outcome } = await server.startLongQuery(client);
      const waiting = [errorOf(insert(orm, 1)), errorOf(insert(orm, 2))];
      await until(() =>
        expect(pool.internals.stats()).toMatchObject({ numActive: 2, numWaiters: 1 }),
      );
      await sandbox.close();
      expect(await outcome).toMatchObject(ended);
      expect(await Promise.all(waiting)).toMatchObject([ended, ended]);
      await expect(insert(client, 3)).rejects.toThrow("the test's sandbox was closed");
      await until(async () => expect(await server.isAlive(id)).toBe(false));
    });

    it.each([false, true])('keeps late work out (another sandbox follows: %s)', async (isNext) => {
      const { orm, pool, run, sandbox } = await start();
      const [started, closed] = [gate(), gate()];
      const helper = async () => {
        await pause(100);
      };
      const late = [
        new Promise((resolve) =>
          setTimeout(() => resolve(closed.opened.then(() => insert(orm, 1)))),
        ),
        run(async () => {
          started.open();
          await closed.opened;
          return run((db) => insert(db, 2), { isolated: true });
        }),
      ].map(errorOf);
      await started.opened.then(() => pause(5));
      // As the body of a test that has timed out goes on.
      const timedOut = async () => {
        await helper();
        await closed.opened;
        await insert(orm, 3);
      };
      late.push(errorOf(timedOut()));
      await sandbox.close();
      if (isNext) await open(pool);
      closed.open();
      expect(await Promise.all(late)).toMatchObject([ended, ended, ended]);
      expect(await ids(orm)).toEqual([]);
    });

    it('works on a fake clock', async () => {
      const { orm, transact, pool } = await startApp({ config: { maxTotal: 2 } });
      jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate', 'queueMicrotask'] });
      try {
        const sandbox = await open(pool);
        await transact((db) => insert(db, 1).then(() => pool.use((other) => insert(other, 2))));
        expect(await ids(orm)).toEqual([1, 2]);
        await sandbox.close();
      } finally {
        jest.useRealTimers();
      }
    });

    it.each(ADAPTERS)('covers requests to a listening %s server', async (adapter) => {
      const [arrived, closed] = [gate(), gate()];
      let lateError;

      @Injectable()
      class AuditGuard {
        async canActivate(context) {
          await insert(orm, 100 + Number(context.switchToHttp().getRequest().params.id));
          return true;
        }
      }

      @Controller()
      class ItemsController {
        @Post('items/:id')
        @UseGuards(AuditGuard)
        @Transactional('db')
        async add(@Param('id') id: string) {
          await insert(orm, Number(id));
          await pause(5);
          if (Number(id) % 2 === 0) throw new Error('no stock');
        }

        @Post('late')
        async late() {
          arrived.open();
          await closed.opened;
          lateError = await errorOf(insert(orm, 9));
        }
      }

      const db = { factory: driver.factory(url), config: { maxTotal: 3 } };
      const app = await startServer(adapter, { db, controllers: [ItemsController] });
      const orm = dropInFor(driver, app.db);
      const post = async (path: string) => (await fetch(app.url + path, { method: 'POST' })).status;

      const sandbox = await open(app.db);
      const statuses = await Promise.all([1, 2, 3, 4].map((id) => post(`/items/${id}`)));
      expect(statuses).toEqual([201, 500, 201, 500]);
      expect(await ids(orm)).toEqual([1, 3, 101, 102, 103, 104]);

      const late = post('/late');
      await arrived.opened;
      await sandbox.close();
      await open(app.db);
      closed.open();
      await late;
      expect(lateError).toMatchObject(ended);
      // On the sockets that the first test has left open.
      expect(await Promise.all([1, 3, 5].map((id) => post(`/items/${id}`)))).toEqual([
        201, 201, 201,
      ]);
      expect(await ids(orm)).toEqual([1, 3, 5, 101, 103, 105]);
    });

    it.each([
      ['fetch', true],
      ['fetch', false],
      ['a kept socket', true],
      ['a new socket', false],
    ])('refuses a request that a finished test sends by %s (next: %s)', async (client, isNext) => {
      @Controller()
      class ItemsController {
        @Post('items/:id')
        async add(@Param('id') id: string) {
          return insert(orm, Number(id)).then(
            () => 'stored',
            ({ code }) => code,
          );
        }
      }
      const db = { factory: driver.factory(url) };
      const app = await startServer(ADAPTERS[0], { db, controllers: [ItemsController] });
      const orm = dropInFor(driver, app.db);
      const post = (id: number) => {
        const address = `${app.url}/items/${id}`;
        if (client === 'fetch') return fetch(address, { method: 'POST' }).then((r) => r.text());
        const options = { method: 'POST', ...(client === 'a new socket' && { agent: false }) };
        return new Promise((resolve) => request(address, options, (r) => resolve(text(r))).end());
      };
      const next = gate();

      const sandbox = await open(app.db);
      expect(await post(1)).toBe('stored');
      const late = new Promise((resolve) =>
        setTimeout(() => resolve(next.opened.then(() => post(2)))),
      );
      await pause(5);
      await sandbox.close();
      if (isNext) await open(app.db);
      next.open();

      expect(await late).toBe('SANDBOX_ENDED');
      if (!isNext) await open(app.db);
      expect(await post(3)).toBe('stored');
      expect(await ids(orm)).toEqual([3]);
    });

    it('refuses the rest of a test whose reply comes after it has ended', async () => {
      const [arrived, closed] = [gate(), gate()];
      @Controller()
      class SlowController {
        @Post('slow')
        slow() {
          arrived.open();
          return closed.opened;
        }
      }
      const db = { factory: driver.factory(url) };
      const app = await startServer(ADAPTERS[0], { db, controllers: [SlowController] });
      const orm = dropInFor(driver, app.db);
      const test = async () => {
        await new Promise((resolve) => {
          const options = { method: 'POST', agent: false };
          request(`${app.url}/slow`, options, (reply) => reply.resume().on('end', resolve)).end();
        });
        await insert(orm, 1);
      };

      const sandbox = await open(app.db);
      const outcome = errorOf(test());
      await arrived.opened;
      await sandbox.close();
      closed.open();

      expect(await outcome).toMatchObject(ended);
    });

    it('says what is wrong with its arguments', async () => {
      const other = new GenericObjectPool({ create: () => ({}), destroy() {} });
      await expect(openSandbox('db' as any)).rejects.toThrow('needs the pool itself');
      await expect(openSandbox(other)).rejects.toThrow('postgresFactory() or mysqlFactory()');
      await expect(openSandbox(server.pool(), { key: 'a' })).rejects.toThrow('is not keyed');
      await expect(openSandbox(server.pool(), { kye: 'a' } as any)).rejects.toThrow('"kye"');
      const keyed = server.keyedPool(() => url);
      await expect(openSandbox(keyed)).rejects.toMatchObject({ code: 'POOL_KEY_REQUIRED' });
      await other.close();
    });
  });
}
