import { describe, expect, it, jest } from '@jest/globals';
import fc from 'fast-check';
import { describeWithServer } from '../support/servers.js';
import { outcomeOf, repeat, useCacheDatabase, WARM } from './fixture.js';
import { startPgBouncer } from './pgbouncer.js';

const RUNS = Number(process.env.CACHE_RUNS ?? 8);

const STATEMENTS: [string, unknown[]][] = [
  ['SELECT * FROM t WHERE id = $1 ORDER BY t::text', [1]],
  ['SELECT count(*), max(s) FROM t WHERE at >= $1', ['2020-01-01 12:00+05']],
  ['INSERT INTO t (id, at, x) VALUES ($1, $2, $3)', ['007', '2020-01-01 12:00+05', 0.1]],
  ['UPDATE t SET e = $1 WHERE id = $2 RETURNING e::text', ['a', 1]],
  ['DELETE FROM t WHERE id = $1', ['7']],
  ["SELECT current_setting('app.tenant', true) = $1 AS is_a, min(s) FROM t", ['a']],
  ['SELECT sum(1 / (length(s) - $1)) FROM t', [5]],
];
const retype = (column: string, types: string[]) =>
  types.map((type) => `ALTER TABLE @.t ALTER ${column} TYPE ${type} USING ${column}::${type}`);
const CHANGES = [
  ...retype('id', ['int', 'bigint', 'text']),
  ...retype('at', ['timestamp', 'timestamptz', 'date']),
  ...retype('x', ['real', 'float8']),
  ...retype('s', ['varchar(10)', 'text']),
  'ALTER TABLE @.t ADD IF NOT EXISTS b int DEFAULT 3',
  'ALTER TABLE @.t DROP IF EXISTS b',
  `ALTER TYPE @.kind RENAME TO old; CREATE TYPE @.kind AS ENUM ('a');
    ALTER TABLE @.t ALTER e TYPE @.kind USING e::text::@.kind; DROP TYPE @.old`,
  'ANALYZE @.t',
];
const TENANTS = [
  { 'app.tenant': 'a' },
  { 'app.tenant': 'b', TimeZone: 'Asia/Tokyo', default_transaction_isolation: 'repeatable read' },
  { 'app.tenant': 'c', search_path: 'other' },
];

const statement = fc.record({
  statement: fc.constantFrom(...STATEMENTS),
  times: fc.constantFrom(1, 2, WARM, WARM),
  isSpoilt: fc.nat(11).map((n) => n === 5),
});
const change = fc.record({
  change: fc.constantFrom(...CHANGES),
  schema: fc.constantFrom('public', 'public', 'other'),
});
const control = fc.record({
  control: fc.constantFrom('SAVEPOINT own', 'ROLLBACK TO own', 'DEALLOCATE ALL', 'SELECT 1'),
});
const step = fc.oneof(
  { arbitrary: statement, weight: 12 },
  { arbitrary: change, weight: 3 },
  { arbitrary: control, weight: 1 },
);
const loan = fc.record({
  tenant: fc.constantFrom(...TENANTS),
  way: fc.constantFrom('alone', 'COMMIT', 'ROLLBACK', 'managed', 'left open'),
  steps: fc.array(step, { minLength: 2, maxLength: 6 }),
});
const program = fc.record({
  loans: fc.array(loan, { minLength: 12, maxLength: 16 }),
  maxOpenPreparedStatements: fc.constantFrom(4, 256, 256),
  sessionScope: fc.constantFrom('connection', 'transaction'),
  resetQuery: fc.constantFrom(undefined, undefined, undefined, 'RESET ALL', 'DISCARD ALL'),
});

describeWithServer('DATABASE_URL', 'PostgreSQL', (url) => {
  const server = useCacheDatabase(url);

  async function runLoan({ db, pools }, { way, steps }, seen: unknown[]) {
    const client = way === 'managed' ? db : await db.connect();
    const send = async (...args) => seen.push([args, await outcomeOf(client.query(...args))]);
    const work = async () => {
      let mayHoldLocks = false;
      for (const each of steps) {
        if (each.statement) {
          const [text, values] = each.statement;
          await repeat(each.times, () => send(text, values));
          if (each.isSpoilt) await send(text, values.with(0, 'bad'));
        } else if (each.control) {
          await send(each.control);
        } else {
          const text = each.change.replaceAll('@', each.schema);
          // Another connection would wait for this transaction.
          if (mayHoldLocks) await repeat(text.split(';').length, (n) => send(text.split(';')[n]));
          else seen.push(await server.admin.query(text).then(() => text, String));
        }
        mayHoldLocks ||= way !== 'alone' && !each.change;
      }
    };

    if (way !== 'alone' && way !== 'managed') await send('BEGIN');
    if (way === 'managed') seen.push(await pools.transaction('db', work).catch(String));
    else await work();
    if (way === 'COMMIT' || way === 'ROLLBACK') await send(way);
    if (way !== 'managed') client.release();
    // Waits for the reset, which frees the locks of a transaction that was left open.
    await db.query('SELECT 1');
  }

  async function observe({ loans, ...options }) {
    await server.reset();
    const app = await server.open({ ...options, session: () => server.settings.getStore() });
    const seen: unknown[] = [];
    for (const each of loans) {
      await server.settings.run(each.tenant, () => runLoan(app, each, seen));
      const rows = 'SELECT t::text FROM public.t UNION ALL SELECT t::text FROM other.t ORDER BY 1';
      seen.push((await server.admin.query(rows)).rows);
    }
    await server.closePools();
    return { seen, stats: app.stats() };
  }

  async function compare(seed: number, numRuns: number, overrides = {}) {
    const total = { hitCount: 0, resentCount: 0 };
    for (const each of fc.sample(program, { seed, numRuns, unbiased: true })) {
      const { seen, stats } = await observe({ ...each, ...overrides });
      const uncached = await observe({ ...each, ...overrides, poolPreparedStatements: false });
      for (const [index, outcome] of uncached.seen.entries()) expect(seen[index]).toEqual(outcome);
      total.hitCount += stats.hitCount;
      total.resentCount += stats.resentCount;
    }
    return total;
  }

  const timeout = RUNS * 20_000;

  it(
    'gives the same results and rows with the cache as without, in random programs',
    async () => {
      const { hitCount, resentCount } = await compare(1, RUNS);
      expect(hitCount).toBeGreaterThan(20 * RUNS);
      expect(resentCount).toBeGreaterThan(RUNS);
    },
    timeout,
  );

  describeWithServer('PGBOUNCER_TRACKING', 'behind PgBouncer in transaction mode', (path) => {
    async function behind(maxPrepared: number, work: (source: string) => Promise<unknown>) {
      const warn = jest.spyOn(process, 'emitWarning').mockImplementation(() => {});
      const bouncer = await startPgBouncer(path, server.url, maxPrepared);
      try {
        await work(bouncer.url);
        return warn.mock.calls.map(([message]) => message);
      } finally {
        await server.closePools();
        await bouncer.stop();
        warn.mockRestore();
      }
    }
    const compareOn = (source: string) =>
      compare(2, RUNS / 2, { source, sessionScope: undefined, resetQuery: undefined });
    const READ = 'SELECT * FROM t WHERE id = $1';

    describe('that tracks prepared statements', () => {
      it(
        'gives the same in random programs',
        async () => {
          const warnings = await behind(100, async (source) => {
            expect((await compareOn(source)).hitCount).toBeGreaterThan(5 * RUNS);
          });
          expect(warnings).toEqual([]);
        },
        timeout,
      );

      it('is prepared again after a migration, though PgBouncer keeps the old statement', () =>
        behind(100, async (source) => {
          await server.reset();
          const { db, stats } = await server.open({ source });
          await repeat(WARM, () => db.query(READ, [1]));
          await server.admin.query('ALTER TABLE t ADD b int DEFAULT 3');
          await repeat(30, async () => expect((await db.query(READ, [1])).rows[0].b).toBe(3));
          expect(stats().resentCount).toBe(1);
          expect(stats().hitCount).toBeGreaterThan(15);
        }).then(() => {}));
    });

    describe('that does not', () => {
      it(
        'gives the same in random programs',
        async () => expect(await behind(0, compareOn)).not.toEqual([]),
        timeout,
      );

      it('turns itself off with one warning, and fails nothing', async () => {
        const warnings = await behind(0, async (source) => {
          await server.reset();
          const { db, stats } = await server.open({ source, maxTotal: 4 });
          const read = async () => expect((await db.query(READ, [1])).rowCount).toBe(1);
          const load = () => Promise.all([1, 2, 3, 4].map(() => repeat(50, read)));
          await load();
          const { hitCount, resentCount } = stats();
          await load();
          expect(stats()).toMatchObject({ hitCount, resentCount });
          expect(resentCount).toBeLessThanOrEqual(4);
        });
        expect(warnings).toEqual([expect.stringContaining('max_prepared_statements')]);
      });
    });
  });
});
