import { inspect } from 'node:util';
import { describe, expect, it } from '@jest/globals';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { mysql, postgres, useDatabase } from './postgres-mysql.fixture.js';

for (const driver of [postgres, mysql]) {
  describeWithServer(driver.variable, `a pool of ${driver.name} connections`, (url) => {
    const server = useDatabase(driver, url);
    const context = (signal = new AbortController().signal) => ({ signal, invalidate() {} });

    describe('settings', () => {
      it('opens its initial size, and reuses those connections', async () => {
        const pool = server.pool({ config: { maxTotal: 3, initialSize: 3 } });
        await pool.preparePool();
        expect(server.proxy.open).toBe(3);

        const ids = await Promise.all(Array.from({ length: 30 }, () => pool.use(server.sessionId)));
        expect(new Set(ids).size).toBe(3);
        expect(server.proxy.accepted).toBe(3);
      });

      it('takes a URL with stray white space, alone or in frozen settings', async () => {
        const padded = ` ${url}\n`;
        for (const source of [padded, Object.freeze({ [driver.urlOption]: padded })]) {
          expect(await server.pool({ source }).use(server.ids)).toEqual([]);
        }
      });

      it.each([
        [undefined, 'no connection settings'],
        [' ', 'an empty connection string'],
        ['root:hunter2@localhost/test', 'not a URL'],
        [Promise.resolve({}), 'a promise'],
      ])('refuses %p as settings', (source, reason) => {
        expect(() => driver.factory(source)).toThrow(reason);
        expect(() => driver.factory(source)).not.toThrow('hunter2');
      });

      it('refuses a misspelt or mistyped option', () => {
        expect(() => driver.factory(url, { resetquery: 'x' })).toThrow('no option "resetquery"');
        expect(() => driver.factory(url, { resetQuery: true })).toThrow('must be a string');
      });

      it('gives each key its own connections, and an unknown key none', async () => {
        const urls = new Map([
          ['a', url],
          ['b', server.proxy.url],
        ]);
        const pool = server.keyedPool(async (key) => urls.get(key));
        expect(driver.factory(() => url).keyed).toBe(true);

        const a = await pool.use('a', server.sessionId);
        expect(server.proxy.accepted).toBe(0);
        expect(await pool.use('b', server.sessionId)).not.toBe(a);
        expect(server.proxy.accepted).toBe(1);
        await expect(pool.borrow('c')).rejects.toMatchObject({
          cause: { message: expect.stringContaining('for the key "c", no connection settings') },
        });
      });

      it('replaces a connection that has outlived its lifetime', async () => {
        const pool = server.pool({ config: { maxLifetimeMillis: 100 } });
        const first = await pool.use(server.sessionId);
        await until(async () => expect(await pool.use(server.sessionId)).not.toBe(first));
        expect(await server.isAlive(first)).toBe(false);
      });
    });

    describe('connecting', () => {
      it('closes the socket when the signal aborts', async () => {
        server.proxy.blackHole();
        const controller = new AbortController();
        const creating = driver.factory(server.proxy.url).create(context(controller.signal));
        await until(() => expect(server.proxy.open).toBe(1));

        controller.abort(new Error('gave up'));
        await expect(creating).rejects.toThrow('gave up');
        await until(() => expect(server.proxy.open).toBe(0));
      });

      it('stops waiting for the settings of a key when the signal aborts', async () => {
        const controller = new AbortController();
        const factory = driver.factory(() => new Promise(() => {}));
        const creating = factory.create({ ...context(controller.signal), key: 'a' });
        controller.abort(new Error('gave up'));
        await expect(creating).rejects.toThrow('gave up');
      });

      it('keeps the password out of its errors', async () => {
        const refused = new URL(server.proxy.url);
        // The server repeats the name of a user that it turns away.
        refused.username = refused.password = 'hunter2';
        const malformed = `${refused.protocol}//root:hunter2/x@${refused.host}/test`;

        for (const source of [refused.href, malformed]) {
          const error = await server
            .pool({ source })
            .borrow()
            .catch((error) => error);
          expect(error.code).toBe('POOL_CREATE_FAILED');
          expect(inspect(error, { depth: null, showHidden: true })).not.toContain('hunter2');
        }
        await until(() => expect(server.proxy.open).toBe(0));
      });
    });

    describe('on return', () => {
      it('sends nothing, and makes no promise, for a clean session', async () => {
        const factory = driver.factory(server.proxy.url);
        const db = await factory.create(context());
        await driver.transaction(db, () => server.insert(db, 1));
        expect(factory.passivate(db)).toBeUndefined();
        await factory.destroy(db, 'closed');

        const pool = server.pool({ config: { validateAfterInactivityMillis: '1m' } });
        await pool.use(server.ids);
        const sent = server.proxy.bytesToServer;
        await pool.use(() => {});
        await pool.use(() => {});
        expect(server.proxy.bytesToServer).toBe(sent);
      });

      it.each(['open', 'failed'])('rolls back a transaction left %s', async (state) => {
        const pool = server.pool();
        await pool.use(async (db) => {
          await db.query('BEGIN');
          await server.insert(db, 1);
          if (state === 'failed') await server.insert(db, 1).catch(() => {});
        });

        await pool.use((db) => server.insert(db, 2));
        expect(await server.ids()).toEqual([2]);
        expect(server.proxy.accepted).toBe(1);
      });

      it('rolls back a transaction whose BEGIN had not been answered yet', async () => {
        const pool = server.pool({ abandoned: null });
        await pool.use((db) => void db.query('BEGIN'));
        await pool.use((db) => server.insert(db, 1));
        expect(await server.ids()).toEqual([1]);
      });

      it('runs the reset query after the rollback', async () => {
        const resetQuery = `UPDATE ${server.table} SET n = n + 1`;
        const pool = server.pool({ options: { resetQuery } });
        await pool.use(async (db) => {
          await server.insert(db, 1);
          await db.query('BEGIN');
        });
        await until(async () =>
          expect(await driver.rows(server.admin, `SELECT n FROM ${server.table}`)).toEqual([
            { n: 1 },
          ]),
        );
      });

      it.each([
        ['a handle', undefined],
        ['the bare connection', null],
      ])('keeps no connection that was ended through %s', async (_, abandoned) => {
        const pool = server.pool({ abandoned });
        await pool.use((db) => db.end());
        expect(pool.stats().numIdle).toBe(0);
        expect(await pool.use(server.ids)).toEqual([]);
        await until(() => expect(server.proxy.open).toBe(1));
      });
    });

    describe('when a connection dies', () => {
      it.each(['killed', 'cut'])('drops one that is %s while idle', async (fault) => {
        const pool = server.pool({ config: { testOnBorrow: false } });
        const id = await pool.use(server.sessionId);
        await (fault === 'killed' ? server.kill(id) : server.proxy.cut());

        await until(() => expect(pool.stats()).toMatchObject({ numIdle: 0, destroyedCount: 1 }));
        expect(server.proxy.accepted).toBe(1);
        expect(await pool.use(server.sessionId)).not.toBe(id);
      });

      it.each(['killed', 'cut'])('ends the lease of one that is %s in a query', async (fault) => {
        const pool = server.pool();
        const lease = await pool.borrow();
        const { id, outcome } = await server.startLongQuery(lease.value);
        await (fault === 'killed' ? server.kill(id) : server.proxy.cut());

        expect(await outcome).toHaveProperty('message');
        await until(() => expect(lease.signal.aborted).toBe(true));
        await until(async () => expect(await server.isAlive(id)).toBe(false));
        expect(await pool.use(server.sessionId)).not.toBe(id);
      });

      it('finds a silent one by validation, and closes its socket', async () => {
        const pool = server.pool({ config: { testOnBorrow: true, hookTimeoutMillis: 2500 } });
        const id = await pool.use(server.sessionId);
        server.proxy.blackHole();
        const sent = server.proxy.bytesToServer;
        const next = pool.use(server.sessionId);
        await until(() => expect(server.proxy.bytesToServer).toBeGreaterThan(sent));
        server.proxy.heal();

        expect(await next).not.toBe(id);
        expect(pool.stats().destroyedByBorrowValidationCount).toBe(1);
        await until(() => expect(server.proxy.open).toBe(1));
      });

      it('uses the validation query it is given', async () => {
        const factory = driver.factory(url, { validationQuery: 'SELECT no_such_column' });
        const db = await factory.create(context());
        await expect(factory.validate(db)).rejects.toThrow('no_such_column');
        await factory.destroy(db, 'invalid');
      });
    });

    describe('when a busy connection is taken away', () => {
      // The proxy would answer a goodbye before the server has.
      const direct = { source: url };

      it('stops an abandoned query and frees its locks before the slot is reused', async () => {
        await server.insert(server.admin, 1);
        const pool = server.pool(direct);
        const { value: db } = await pool.borrow();
        await db.query('BEGIN');
        await db.query(`UPDATE ${server.table} SET n = 1`);
        const { id, outcome } = await server.startLongQuery(db);

        pool.setAbandonedConfig({ removeAbandonedOnBorrow: true, removeAbandonedTimeout: '1ms' });
        const next = await pool.borrow();
        pool.setAbandonedConfig(null);

        expect(await server.isAlive(id)).toBe(false);
        const lock = `SELECT n FROM ${server.table} FOR UPDATE NOWAIT`;
        expect(await driver.rows(next.value, lock)).toEqual([{ n: 0 }]);
        expect((await outcome).message).toContain('The pool closed this connection');
        await next.release();
      });

      it('stops the query at shutdown, and never sends what was queued behind it', async () => {
        const pool = server.pool(direct);
        const { value: db } = await pool.borrow();
        const { id } = await server.startLongQuery(db);
        const queued = server.insert(db, 1).catch((error) => error);

        await pool.close({ timeoutMillis: 1 });
        expect(await server.isAlive(id)).toBe(false);
        expect((await queued).message).toContain('The pool closed this connection');
        expect(await server.ids()).toEqual([]);
      });

      it('stops the query when its holder ends the connection', async () => {
        const { value: db } = await server.pool().borrow();
        const { id } = await server.startLongQuery(db);
        await db.end();
        await until(async () => expect(await server.isAlive(id)).toBe(false));
      });

      it.each(['idle', 'busy'])('closes every socket of one %s in a black hole', async (state) => {
        const factory = driver.factory(server.proxy.url);
        const db = await factory.create(context());
        server.proxy.blackHole();
        const lost = state === 'busy' ? db.query('SELECT 1').catch((error) => error) : undefined;

        await factory.destroy(db, 'abandoned').catch(() => {});
        await lost;
        expect(db.connection.stream.destroyed).toBe(true);
        await until(() => expect(server.proxy.open).toBe(0));
      });
    });
  });
}
