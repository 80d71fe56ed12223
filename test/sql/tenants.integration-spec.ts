import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, it } from '@jest/globals';
import { createPgDriver, postgresFactory, transaction } from 'nestjs-pool/postgres';
import { postgres, useDatabase } from '../integration/postgres-mysql.fixture.js';
import { ormTransaction, useApps } from '../integration/sql-app.fixture.js';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { ignore, withClient } from './sql.fixture.js';

const tenant = new AsyncLocalStorage<string>();
const session = () => ({ 'app.tenant': tenant.getStore() });
const who = async (db) =>
  (await db.query("SELECT current_setting('app.tenant', true) AS tenant")).rows[0].tenant;

describeWithServer('DATABASE_URL', 'tenant settings', (url) => {
  const server = useDatabase(postgres, url);
  const start = useApps(postgres, () => url);

  describe.each(['connection', 'transaction'] as const)('kept for a %s', (sessionScope) => {
    const startWith = (settings: () => any) =>
      start({
        factory: postgresFactory(url, { session: settings, sessionScope }),
        config: { maxTotal: 2 },
      });

    const lenders = {
      'run()': ({ run }, work) => run(work),
      'use()': ({ pool }, work) => pool.use(work),
      'borrow()': async ({ pool }, work) => {
        const lease = await pool.borrow();
        return work(lease.value).finally(() => lease.release());
      },
    };
    const senders = {
      'the drop-in': ({ orm }) => who(orm),
      "an ORM's transaction": ({ orm }) => ormTransaction(orm, who),
      'a pooled call': ({ run }) => run(who),
      'a call that joins': ({ transact }) => transact(who),
      'a nested call': ({ transact }) => transact(who, { propagation: 'nested' }),
    };
    const asB = (work) => tenant.run('b', async () => work());
    const changes = {
      before: (db, send) => asB(() => transaction(db, send)),
      inside: (db, send) => transaction(db, () => asB(send)),
    };

    describe.each(Object.keys(lenders))('on a connection from %s', (lender) => {
      it.each(Object.keys(changes))(
        'never serve another tenant, who takes over %s transaction()',
        async (change) => {
          const context = await startWith(session);
          for (const [sender, send] of Object.entries(senders)) {
            const ranAs = await tenant
              .run('a', () =>
                lenders[lender](context, (db) => changes[change](db, () => send(context))),
              )
              .catch((error) => error.code);
            expect([sender, ranAs]).toEqual([
              sender,
              expect.stringMatching(/^(b|SESSION_MISMATCH|TRANSACTION_ABORTED)$/),
            ]);
          }
        },
      );

      it('serve the tenant who borrowed it, in transaction()', async () => {
        const context = await startWith(session);
        for (const send of Object.values(senders)) {
          const ranAs = tenant.run('a', () =>
            lenders[lender](context, (db) => transaction(db, () => send(context))),
          );
          expect(await ranAs).toBe('a');
        }
      });
    });

    describe('that shape a transaction', () => {
      const ways = {
        'a lone statement': ({ orm }, work) => work(orm),
        '@Transactional': ({ transact }, work) => transact(work),
        "an ORM's transaction": ({ orm }, work) => ormTransaction(orm, work),
      };

      it.each(Object.keys(ways))('keep %s of a read-only tenant from writing', async (way) => {
        const context = await startWith(() => ({ default_transaction_read_only: true }));
        const writes = [
          (db) => server.insert(db, 1),
          (db) => db.query(`INSERT INTO ${server.table} (id) VALUES ($1)`, [2]),
        ];
        for (const write of writes)
          await expect(ways[way](context, write)).rejects.toThrow(/read.only/);
        expect(await server.ids()).toEqual([]);
      });

      it.each(Object.keys(ways))('give %s their isolation level, or are refused', async (way) => {
        const context = await startWith(() => ({ default_transaction_isolation: 'serializable' }));
        const text = "SELECT current_setting('transaction_isolation') AS level";
        const level = await ways[way](context, (db) => db.query(text)).then(
          ({ rows }) => rows[0].level,
          (error) => error.message,
        );
        expect(level).toMatch(/^serializable$|default_transaction_isolation/);
      });

      it('take no snapshot before LOCK TABLE', async () => {
        const { transact } = await startWith(() => ({ 'app.tenant': 'a' }));
        const { admin, table } = server;
        await admin.query('BEGIN');
        await server.insert(admin, 1);
        const seen = transact(
          async (db) => {
            await db.query(`LOCK TABLE ${table} IN SHARE MODE`);
            return [await server.ids(db), await who(db)];
          },
          { isolation: 'repeatable read' },
        );
        const waiting = `SELECT FROM pg_locks WHERE relation = '${table}'::regclass AND NOT granted`;
        await until(async () => expect((await admin.query(waiting)).rowCount).toBe(1)).finally(() =>
          admin.query('COMMIT'),
        );
        expect(await seen).toEqual([[1], 'a']);
      });
    });
  });

  describe('on a connection that has gone silent', () => {
    // None of these sends a statement of its own, so the wait is the pool's alone.
    const borrowers = {
      'use()': ({ pool }) => pool.use(ignore),
      '@UsePooled': ({ run }) => run(ignore),
      '@Transactional': ({ transact }) => transact(ignore),
      "a drop-in's connect()": ({ orm }) => withClient(orm, ignore),
      "an ORM's onConnect": ({ pool }) => {
        const onConnect = (client) => client.query('SELECT 1');
        const orm = new (createPgDriver(pool).Pool)({ onConnect } as any);
        return tenant.run('a', () => withClient(orm, ignore));
      },
    };

    it.each(Object.keys(borrowers))('do not hold up %s for good', async (borrower) => {
      const context = await start({
        factory: postgresFactory(server.proxy.url, { session, sessionScope: 'connection' }),
      });
      const { pool, run } = context;
      await tenant.run('a', () => run(who));
      await pool.reconfigure({ maxWaitMillis: 300, hookTimeoutMillis: 300 });
      server.proxy.silence();

      await tenant.run('b', () => borrowers[borrower](context)).catch(ignore);
      await until(() => expect(pool.holders()).toEqual([]));
      await pool.reconfigure({ maxWaitMillis: 10_000, hookTimeoutMillis: 5000 });
      expect(await tenant.run('b', () => run(who))).toBe('b');
    });
  });
});
