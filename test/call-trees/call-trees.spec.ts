import { describe, expect, it } from '@jest/globals';
import { postgres } from '../integration/postgres-mysql.fixture.js';
import { onFakeClock } from '../support/fake-clock.js';
import { ScriptedPostgres } from '../support/scripted-postgres/scripted-postgres.js';
import { CANCELLING } from './cancelling.js';
import { checkTrees, SEED } from './check-trees.js';
import { postgresDialect } from './dialects.js';

const TREES = Number(process.env.POOL_TREES ?? 500);

describe('random call trees on a scripted PostgreSQL', () => {
  it.each([
    [1, 'connection', 'no call'],
    [2, 'transaction', 'no call'],
    [3, 'connection', 'no call'],
    [4, 'transaction', 'no call'],
    [1, 'transaction', 'some calls'],
    [3, 'connection', 'some calls'],
  ] as const)(
    'store what their calls were told, and end, on a pool of %i with tenants for each %s and %s cancelled',
    async (maxTotal, sessionScope, cancelled) => {
      const server = new ScriptedPostgres();
      server.rows.set(0, null);
      const setup = {
        driver: postgres,
        dialect: postgresDialect('items'),
        source: server.config,
        maxTotal,
        sessionScope,
        more: cancelled === 'some calls' ? CANCELLING : undefined,
        log: server.log,
        beforeTree(seed: number) {
          server.seed = seed;
          server.log.length = 0;
        },
        async takeRows() {
          expect(server.unknown).toEqual([]);
          const rows = [...server.rows].filter(([id]) => id > 0);
          for (const [id] of rows) server.rows.delete(id);
          return rows.map(([id, n]) => ({ id, n: n === null ? null : Number(n) }));
        },
      };
      await onFakeClock(() => checkTrees(setup, { seed: SEED * 10 + maxTotal, numRuns: TREES }));
    },
    TREES * 300,
  );
});
