import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { instrumentPool } from 'nestjs-pool/otel';
import { useBrowser } from '../admin/browser.js';
import { PAGE, startAdmin } from '../admin/start-admin.js';
import { mysql, postgres } from '../integration/postgres-mysql.fixture.js';
import { describeWithServer } from '../support/servers.js';
import { ThrowawayPostgres } from '../support/throwaway-postgres.js';
import { series } from '../telemetry/sdk.js';
import { DRIVERS, soon, toolsOf, useCluster } from './cluster.js';

for (const driver of DRIVERS) {
  describeWithServer(driver.variable, `a replica's lag on ${driver.name}`, () => {
    const cluster = useCluster(driver);

    it('is known by the end of start-up', async () => {
      // MySQL reports a position a moment after it has reached it.
      await cluster.start();
      const { health } = await cluster.boot();

      const result = await health.check();

      expect(Object.keys(result)).toEqual(['db']);
      expect(result.db.readReplicas).toMatchObject({
        maxLagMillis: 20_000,
        pools: { 'db-1': { state: 'ready', lagMillis: 0, readCount: 0 } },
      });
    });

    it('is none while the primary is quiet, also after it has begun a new log file', async () => {
      const { becomes } = await cluster.start({ maxLagMillis: 500 });
      await cluster.primary.query(
        driver === mysql ? 'FLUSH BINARY LOGS' : 'SELECT pg_switch_wal()',
      );
      await sleep(1000);

      await becomes('db-1', { state: 'ready', lagMillis: 0 });
    });

    it('grows while replay is paused, with every pool full, and ends when it resumes', async () => {
      const app = await cluster.start({ maxLagMillis: 500, config: { maxTotal: 1 } });
      const leases = await Promise.all(app.pools.names().map((n) => app.pools.get(n).borrow()));
      await instrumentPool(app.pool);
      await cluster.replicas[0].setReplaying(false);
      try {
        await cluster.insert();
        await app.becomes('db-1', { state: 'lagging', reason: expect.stringMatching(/behind/) });
        await soon(async () =>
          expect((await series())['nestjs_pool.replica.lag db db-1']).toBeGreaterThan(0.5),
        );
        expect(await series()).toMatchObject({ 'nestjs_pool.replica.ready db db-1': 0 });
        expect(app.logs).toContainEqual(expect.stringMatching(/"db-1" gets no reads.*behind/));
      } finally {
        await cluster.replicas[0].setReplaying(true);
      }

      await app.becomes('db-1', { state: 'ready', lagMillis: 0 });
      await Promise.all(leases.map((lease) => lease.release()));
    });

    it('counts as too much once the stream is lost, though nothing is written', async () => {
      const { becomes } = await cluster.start();
      await cluster.replicas[0].streamFrom(undefined);
      try {
        await becomes('db-1', { state: 'lagging', reason: 'It is not receiving from the primary' });
      } finally {
        await cluster.replicas[0].streamFrom(cluster.primary);
      }
      await becomes('db-1', { state: 'ready' });
    });

    it('is unknown while the primary cannot be reached', async () => {
      const proxy = await cluster.proxyTo(cluster.primary);
      const sources = [proxy.url, cluster.replicas[0].url];
      const { becomes } = await cluster.start({ sources, maxLagMillis: 500 });

      proxy.refuse();
      await becomes('db-1', { state: 'unknown', reason: 'The primary cannot be reached' });
      proxy.heal();
      await becomes('db-1', { state: 'ready' });
    });

    it('is none if both pools lead to one server', async () => {
      const { status } = await cluster.boot({
        sources: [cluster.primary.url, cluster.primary.url],
      });

      expect((await status()).pools['db-1']).toMatchObject({ state: 'ready', lagMillis: 0 });
    });

    it("comes with a warning if the replica's pool uses another database", async () => {
      const other = new URL(cluster.replicas[0].url);
      other.pathname = driver === mysql ? 'mysql' : 'template1';
      const warnings = async (url: string) => {
        const { logs } = await cluster.boot({ sources: [cluster.primary.url, url] });
        return logs.filter((text) => /"db-1" uses another database/.test(text));
      };

      expect(await warnings(cluster.replicas[0].url)).toHaveLength(0);
      expect(await warnings(other.href)).toHaveLength(1);
    });

    it('leaves the app starting and ready while a replica is down, and names no host', async () => {
      const proxy = await cluster.proxyTo(cluster.replicas[0]);
      proxy.refuse();
      const { health, becomes } = await cluster.boot({ sources: [cluster.primary.url, proxy.url] });

      const result = await health.check(undefined, { timeoutMillis: '20s' });
      expect(Object.values(result).map(({ status }) => status)).toEqual(['up']);
      expect(result.db.readReplicas!.pools).toEqual({
        'db-1': { state: 'down', reason: 'It cannot be reached', readCount: 0 },
      });
      expect((await health.check('db-1'))['db-1'].status).toBe('down');

      proxy.heal();
      await becomes('db-1', { state: 'ready' });
    });

    it('is checked on one connection to each server, which closes with the app', async () => {
      const proxies = await Promise.all(cluster.servers.map((server) => cluster.proxyTo(server)));
      const sources = proxies.map(({ url }) => url);
      const { close, pools } = await cluster.boot({ sources, maxLagMillis: 100 });
      await sleep(300);

      const made = pools.names().map((name) => pools.get(name).stats().createdCount);
      expect(proxies.map(({ accepted }, i) => accepted - made[i])).toEqual(proxies.map(() => 1));
      await close();
      await soon(() => expect(proxies.map(({ open }) => open)).toEqual(proxies.map(() => 0)));
    });

    if (driver === postgres) {
      describe('on a standby', () => {
        it('needs no privilege, and ignores the type parsers of the app', async () => {
          await cluster.primary.query("CREATE USER plain PASSWORD 'secret'");
          await cluster.caughtUp();
          const sources = cluster.servers.map(({ url }) => ({
            connectionString: url.replace('postgres@', 'plain:secret@'),
            types: { getTypeParser: () => () => 'parsed' },
          }));

          expect(await (await cluster.boot({ sources })).states()).toEqual(['ready', 'ready']);
        });

        describeWithServer('CHROMIUM_PATH', 'the admin page', (executablePath) => {
          const browser = useBrowser(executablePath);

          it('shows it, and why reads fell back', async () => {
            const [db, first, second] = cluster.definitions({ maxLagMillis: 500 });
            const name = '<b>db-2</b>';
            db.readReplicas!.pools[1] = name;
            const { url, app } = await startAdmin('Express', {
              db,
              pools: [first, { ...second, name }],
            });
            const { orm, onReplica, allReady } = toolsOf(driver, app);
            const region = (title) =>
              browser.page.getByRole('region', { name: title, exact: true });
            await allReady();
            await browser.page.goto(url + PAGE);
            await region('Replicas').getByText(name).waitFor();

            await cluster.setReplaying(false);
            try {
              await cluster.insert();
              await region('Trouble').getByText('db cannot use any replica.').waitFor();
              await onReplica(() => cluster.where(orm));
              await region('Fallbacks').getByText('The replica was too far behind.').waitFor();
              expect(await region('Replicas').innerText()).toMatch(/db-1[^]*\d.*s behind/);
            } finally {
              await cluster.setReplaying(true);
            }
          });
        });

        it('is unknown if it follows another primary, or none', async () => {
          const stranger = await ThrowawayPostgres.start();
          try {
            const sources = [stranger.url, cluster.replicas[0].url, cluster.primary.url];
            const { status } = await cluster.boot({ sources });

            expect((await status()).pools).toMatchObject({
              'db-1': { state: 'unknown', reason: expect.stringMatching(/another server/) },
              'db-2': { state: 'unknown', reason: expect.stringMatching(/not a replica/) },
            });
          } finally {
            await stranger.stop();
          }
        }, 120_000);
      });
    } else {
      it('stops start-up if a user may not read it, and says what to grant', async () => {
        await cluster.primary.query("CREATE USER plain@'127.0.0.1'");
        await cluster.primary.query("GRANT ALL ON test.* TO plain@'127.0.0.1'");
        await cluster.caughtUp();
        const [own, other] = cluster.servers.map(({ url }) => url);
        const plain = (url: string) => url.replace('root@', 'plain@');

        await expect(cluster.boot({ sources: [own, plain(other)] })).rejects.toThrow(
          /the user of "db-1" lacks the privilege REPLICATION CLIENT/,
        );
        await expect(cluster.boot({ sources: [plain(own), other] })).rejects.toThrow(
          /the user of "db" lacks/,
        );

        const privilege = process.env.MYSQLD
          ? 'REPLICATION CLIENT'
          : 'BINLOG MONITOR, SLAVE MONITOR';
        await cluster.primary.query(`GRANT ${privilege} ON *.* TO plain@'127.0.0.1'`);
        await cluster.caughtUp();
        const sources = [own, other].map((url) => ({ uri: plain(url), rowsAsArray: true }));
        expect(await (await cluster.start({ sources })).states()).toEqual(['ready']);
      });

      it('is unknown if the primary keeps no binary log', async () => {
        const sources = [cluster.replicas[0].url, cluster.primary.url];

        expect((await (await cluster.boot({ sources })).status()).pools['db-1']).toMatchObject({
          state: 'unknown',
          reason: 'The primary keeps no binary log',
        });
      });
    }
  });
}
