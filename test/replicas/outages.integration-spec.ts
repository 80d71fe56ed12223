import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import { postgres } from '../integration/postgres-mysql.fixture.js';
import { describeWithServer } from '../support/servers.js';
import { DRIVERS, soon, useCluster } from './cluster.js';

const CALLERS = 8;
const CONNECTIONS = 2;

/** Callers that each make one call after another, and keep what came of them. */
function startLoad(call: () => Promise<unknown>, callers = CALLERS) {
  const load = { results: [] as unknown[], errors: [] as any[], rounds: Array(callers).fill(0) };
  let isOver = false;
  const loops = load.rounds.map(async (_, caller) => {
    for (; !isOver; load.rounds[caller]++) {
      await call().then(
        (result) => load.results.push(result),
        (error) => load.errors.push(error),
      );
      await sleep(5);
    }
  });
  return Object.assign(load, {
    /** Resolves once every caller has ended the call that it is in, and a few more. */
    async movesOn() {
      const before = [...load.rounds];
      await soon(() => expect(load.rounds.every((n, i) => n > before[i] + 3)).toBe(true));
    },
    stop: () => ((isOver = true), Promise.all(loops)),
  });
}

for (const driver of DRIVERS) {
  describeWithServer(driver.variable, `a replica that fails under load on ${driver.name}`, () => {
    const cluster = useCluster(driver);
    const faults = {
      killed: [(server) => server.kill(), (server) => server.launch()],
      frozen: [(server) => server.setFrozen(true), (server) => server.setFrozen(false)],
      'cut off': [(_, proxy) => proxy.blackHole(), (_, proxy) => proxy.heal()],
    };

    it.each(Object.keys(faults))(
      'costs only the reads that were on it when it is %s, and comes back',
      async (fault) => {
        const [server, ...others] = cluster.replicas;
        const proxy = await cluster.proxyTo(server);
        const app = await cluster.start({
          sources: [cluster.primary, proxy, ...others].map(({ url }) => url),
          config: { maxTotal: CONNECTIONS, maxWaitMillis: -1 },
        });
        const load = startLoad(() => app.onReplica(() => cluster.where(app.orm)));
        const [cause, mend] = faults[fault];
        try {
          await soon(() => expect(load.results).toContain('db-1'));
          await cause(server, proxy);
          try {
            await app.becomes('db-1', { state: 'down' });
            await load.movesOn();
            const failed = load.errors.length;
            load.results.length = 0;
            await load.movesOn();

            expect(load.errors.length).toBe(failed);
            // A session that is killed as it is lent counts as having had its read.
            expect(failed).toBeLessThanOrEqual(fault === 'killed' ? CALLERS : CONNECTIONS);
            expect(load.results).not.toContain('db-1');
            const health = await app.health.check(undefined, { timeoutMillis: '20s' });
            expect(Object.values(health).map(({ status }) => status)).toEqual(['up']);
          } finally {
            await mend(server, proxy);
          }
          await soon(() => expect(load.results).toContain('db-1'));
        } finally {
          await load.stop();
        }
      },
      120_000,
    );

    if (driver !== postgres) return;

    // Last, since it leaves the servers in other roles.
    it('follows a switchover to one standby, and leaves the other behind', async () => {
      const { primary, replicas } = cluster;
      const proxy = await cluster.proxyTo(primary);
      const app = await cluster.start({
        sources: [proxy, ...replicas].map(({ url }) => url),
        maxLagMillis: 1000,
        config: { maxTotal: CONNECTIONS },
      });
      const reads = startLoad(() => app.onReplica(() => cluster.where(app.orm)), 4);
      const writes = startLoad(() => cluster.insert(app.orm), 2);
      try {
        await writes.movesOn();
        await primary.setReadOnly(true);
        await soon(() => expect(writes.errors).not.toEqual([]));
        const [{ lsn }] = await primary.query('SELECT pg_current_wal_flush_lsn() AS lsn');
        await replicas[0].waitFor(`pg_last_wal_replay_lsn() >= '${lsn}'`);
        await replicas[0].query('SELECT pg_promote()');
        proxy.retarget(replicas[0].url);

        writes.results.length = 0;
        await soon(() => expect(writes.results.length).toBeGreaterThan(10));
        writes.errors.length = 0;
        await app.becomes('db-2', { state: 'lagging' });
        await app.becomes('db-1', { state: 'ready' });
        await writes.movesOn();

        expect([writes.errors, reads.errors]).toEqual([[], []]);
      } finally {
        await Promise.all([reads.stop(), writes.stop()]);
      }
    }, 120_000);
  });
}
