import { expect, it } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import { Cancellable, Pooled, UsePooled } from 'nestjs-pool';
import { gate, postgres } from '../integration/postgres-mysql.fixture.js';
import { ormTransaction } from '../integration/sql-app.fixture.js';
import { startApp } from '../nest/start-app.js';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { DRIVERS, useCancelling } from './fixture.js';

for (const driver of DRIVERS) {
  describeWithServer(driver.variable, `what a holder runs on ${driver.name}`, (url) => {
    const suite = useCancelling(driver, url);
    const { server } = suite;
    const [text, shown] =
      driver === postgres
        ? ["SELECT 'hidden', $1::text, pg_sleep(25) -- hidden", 'SELECT ?, $1::text, pg_sleep(?)']
        : [
            "SELECT 'hidden', ?, 1 FROM DUAL WHERE SLEEP(25) -- hidden",
            'SELECT ?, ?, ? FROM DUAL WHERE SLEEP(?)',
          ];
    const slowQuery = (db) => db.query(text, ['hidden']);

    it('follows a lease from idle, through a transaction, to idle', async () => {
      const { run, orm, pool, id } = await suite.start();
      const sql = () => pool.holders()[0].sql;
      await run(async (db) => {
        expect(sql()).toEqual({ state: 'idle', forMillis: expect.any(Number), serverId: id });
        await ormTransaction(orm, async (client) => {
          await server.insert(client, 1);
          const statement = `INSERT INTO ${server.table} (id) VALUES (?)`;
          expect(sql()).toMatchObject({ state: 'idleInTransaction', statement });
        });
        const before = performance.now();
        await db.query('SELECT 1');
        expect(sql()).toMatchObject({ state: 'idle', statement: 'SELECT ?' });
        expect(sql().forMillis).toBeLessThanOrEqual(performance.now() - before);
      });
    });

    it.each(['a drop-in pool', 'a plain lease'])(
      'shows the running statement of %s',
      async (way) => {
        const app = await suite.start();
        const outcome = (
          way === 'a plain lease' ? app.pool.use(slowQuery) : slowQuery(app.orm)
        ).catch(() => {});
        await app.sleeping();
        const [holder] = app.pool.holders();
        expect(holder.sql).toMatchObject({ state: 'running', statement: shown, serverId: app.id });
        expect(JSON.stringify(holder)).not.toContain('hidden');
        await Promise.all([app.pool.revoke(holder.id), outcome]);
      },
    );

    it('shows it in a leak report', async () => {
      const reported = gate();
      let report = '';
      const logWriter = { write: (line: string) => ((report = line), reported.open()) };
      const abandoned = { removeAbandonedOnMaintenance: true, logAbandoned: true, logWriter };
      const app = await suite.start();
      const outcome = slowQuery(app.orm).catch(() => {});
      await app.sleeping();
      app.pool.setAbandonedConfig({ ...abandoned, removeAbandonedTimeout: '1ms' });
      await Promise.all([app.pool.evict(), reported.opened, outcome]);
      expect(report).toMatch(new RegExp(`server id ${app.id}, running for \\d+ ms`));
      expect(report).toContain(shown);
      expect(report).not.toContain('hidden');
    });

    it("shows it in a timeout's log line, and never in a response or an error's message", async () => {
      @Controller()
      @UsePooled('db', { maxWaitMillis: 50 })
      class Routes {
        @Get('slow')
        @Cancellable({ timeoutMillis: '2s' })
        slow(@Pooled('db') db) {
          return slowQuery(db);
        }
      }
      const db = { factory: driver.factory(url) };
      const app = await startApp('Express', { controllers: [Routes], db });
      await app.db.use(() => {});
      const messages: string[] = [];
      app.db.on('timeout', ({ error }) => messages.push(error.message));
      const first = app.get('/slow');
      await until(() => expect(app.db.holders()[0].sql.state).toBe('running'));
      const replies = await Promise.all([first, app.get('/slow')]);

      expect(replies.map((reply) => [reply.status, JSON.parse(reply.text).code])).toEqual([
        [503, 'CALL_CANCELLED'],
        [503, 'POOL_TIMEOUT'],
      ]);
      expect(JSON.stringify([replies, messages])).not.toContain('SELECT');
      expect(app.logs).toEqual([expect.stringContaining(shown), expect.stringContaining(shown)]);
      expect(app.logs.join()).not.toContain('hidden');
    });
  });
}
