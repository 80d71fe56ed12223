import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { postgres } from '../integration/postgres-mysql.fixture.js';
import { ormTransaction } from '../integration/sql-app.fixture.js';
import { describeWithServer } from '../support/servers.js';
import { DRIVERS, startCancellable, useCancelling } from './fixture.js';

const RACES = Number(process.env.CANCEL_RACES ?? 1500);
const SEED = Number(process.env.CANCEL_SEED ?? 22);
const CONNECTIONS = 6;

const race = fc.record({
  way: fc.constantFrom('alone', 'alone', 'shared', 'managed', 'orm'),
  runMillis: fc.nat(8),
  cancelAfterMillis: fc.nat(10),
  delayMillis: fc.nat(12),
});

for (const driver of DRIVERS) {
  describeWithServer(
    driver.variable,
    `cancels that race with statements on ${driver.name}`,
    (url) => {
      const suite = useCancelling(driver, url);
      const { server } = suite;
      const into = `INSERT INTO ${server.table} (id, n)`;
      const isPostgres = driver === postgres;
      // On PostgreSQL half of them have parameters, and so go through the statement cache.
      const insert = (db, id: number, millis: number) => {
        const seconds = millis / 1000;
        // Not SLEEP(): a kill that meets its end can stall MariaDB for longer than a cancel may take.
        const wait = `COALESCE(GET_LOCK('${server.schema}', ${seconds}), 0)`;
        if (!isPostgres) return db.query(`${into} VALUES (${id}, ${wait})`);
        if (id % 2) return db.query(`${into} SELECT ${id}, 0 FROM pg_sleep(${seconds})`);
        return db.query(`${into} SELECT $1::int, 0 FROM pg_sleep($2::int / 1000.0)`, [id, millis]);
      };

      it(
        'never hit another statement, and store what each caller was told',
        async () => {
          const { pools, pool, orm, run, transact } = await suite.start({
            config: { maxTotal: CONNECTIONS },
            factory: driver.factory(
              suite.relay.url,
              isPostgres ? { poolPreparedStatements: true } : {},
            ),
          });
          if (!isPostgres) await server.admin.query(`DO GET_LOCK('${server.schema}', 0)`);
          const races = fc.sample(race, { seed: SEED, numRuns: RACES, unbiased: true });
          suite.relay.hold = () => sleep(races[suite.relay.cancels % RACES]!.delayMillis);
          const stored: number[] = [];
          const counts = { cancelled: 0, finishedFirst: 0 };

          async function runRace(id: number, { way, runMillis, cancelAfterMillis }, db) {
            const work = (on) => insert(on, id, runMillis).then(() => 'stored');
            const call = startCancellable(pools, () => {
              if (way === 'managed') return transact(work);
              return way === 'orm' ? ormTransaction(orm, work) : work(db);
            });
            let wasCancelled = false;
            const timer = setTimeout(
              () => ((wasCancelled = true), call.cancel()),
              cancelAfterMillis,
            );
            const outcome = await call.outcome.finally(() => clearTimeout(timer));
            if (outcome === 'stored') stored.push(id);
            else if (outcome.code === 'CALL_CANCELLED') counts.cancelled++;
            else throw outcome;
            if (outcome === 'stored' && wasCancelled) counts.finishedFirst++;
            // Next on the connection, and long enough for a late cancel to find.
            await insert(db, -id, 6);
            stored.push(-id);
          }

          let next = 0;
          const caller = async () => {
            while (next < RACES) {
              const each = races[next++]!;
              const id = next;
              await (each.way === 'shared'
                ? run((db) => runRace(id, each, db))
                : runRace(id, each, orm));
            }
          };
          await Promise.all(Array.from({ length: CONNECTIONS }, caller));

          expect(await server.ids()).toEqual(stored.sort((a, b) => a - b));
          if (isPostgres) expect(pool.stats().statementCache.hitCount).toBeGreaterThan(0);
          expect(counts.cancelled).toBeGreaterThan(RACES / 100);
          expect(counts.finishedFirst).toBeGreaterThan(RACES / 100);
          expect(suite.relay.cancels).toBeGreaterThan(RACES / 100);
          // Only a machine that stalls for seconds loses a connection.
          expect(pool.stats().destroyedCount).toBeLessThanOrEqual(CONNECTIONS);
        },
        60_000 + RACES * 100,
      );
    },
  );
}
