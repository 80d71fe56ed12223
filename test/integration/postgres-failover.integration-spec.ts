import { afterAll, afterEach, beforeAll, describe, expect, it } from '@jest/globals';
import { GenericObjectPool } from 'nestjs-pool/core';
import { postgresFactory } from 'nestjs-pool/postgres';
import { describeWithServer } from '../support/servers.js';
import { TcpProxy } from '../support/tcp-proxy.js';
import { PostgresPair } from '../support/throwaway-postgres.js';
import { until } from '../support/until.js';

const WRITE = 'INSERT INTO items DEFAULT VALUES';

// These start servers of their own, with the programs that came with that one.
describeWithServer('DATABASE_URL', 'a PostgreSQL primary and its standby', () => {
  let pair: PostgresPair;
  const closers: (() => Promise<unknown>)[] = [];

  async function poolOn(source, size = 4) {
    const config = { maxTotal: size, initialSize: size };
    const pool = new GenericObjectPool<any>(postgresFactory(source), config);
    closers.push(() => pool.close({ timeoutMillis: 100 }));
    await pool.preparePool();
    return pool;
  }

  /** The holder has the bare client and catches the error, so the pool is told nothing. */
  const write = (pool, sql = WRITE) =>
    pool.use((db) =>
      db.query(sql).then(
        () => 'written',
        (error) => error.code,
      ),
    );

  async function writes(pool, count: number, sql = WRITE) {
    const outcomes: string[] = [];
    while (outcomes.length < count) outcomes.push(await write(pool, sql));
    return outcomes;
  }

  beforeAll(async () => {
    pair = await PostgresPair.start();
    await pair.primary.query('CREATE TABLE items (id serial)');
    await pair.standby.waitFor("to_regclass('items') IS NOT NULL");
  }, 120_000);
  afterEach(async () => {
    for (const close of closers.splice(0).reverse()) await close();
  });
  afterAll(() => pair.stop());

  describe('before a switchover', () => {
    it('does not churn a pool on the standby, however many writes it refuses', async () => {
      const pool = await poolOn(pair.standby.url, 1);
      const started = performance.now();
      expect(new Set(await writes(pool, 50))).toEqual(new Set(['25006']));
      // The first connection, and a second opinion at most every two seconds.
      const allowed = 2 + (performance.now() - started) / 2000;
      expect(pool.stats().createdCount).toBeLessThanOrEqual(allowed);
    });

    it.each([WRITE, `BEGIN; ${WRITE}; COMMIT`])(
      'leaves the standby for the primary after one refusal of %s',
      async (sql) => {
        const proxy = await TcpProxy.start(pair.standby.url);
        closers.push(() => proxy.close());
        const pool = await poolOn(proxy.url);
        proxy.retarget(pair.primary.url);
        expect(await writes(pool, 4, sql)).toEqual(['25006', 'written', 'written', 'written']);
      },
    );

    it('finds the primary even if the first new connections were read-only too', async () => {
      const proxy = await TcpProxy.start(pair.standby.url);
      closers.push(() => proxy.close());
      const pool = await poolOn(proxy.url);
      await writes(pool, 3);
      proxy.retarget(pair.primary.url);
      await until(async () => expect(await write(pool)).toBe('written'), 20_000);
    });

    it('keeps connections that were opened read-only on purpose', async () => {
      const options = '-c default_transaction_read_only=on';
      const pool = await poolOn({ connectionString: pair.url, options });
      expect(await writes(pool, 3)).toEqual(['25006', '25006', '25006']);
      expect(pool.stats().destroyedCount).toBe(0);
    });
  });

  it('moves every connection to the new primary, and repeats no statement', async () => {
    await pair.primary.query('TRUNCATE items');
    const [plain, transactional] = [await poolOn(pair.url), await poolOn(pair.url)];
    await writes(plain, 3);
    const reader = await plain.borrow();

    await pair.switchOver();

    expect(await writes(plain, 4)).toEqual(['25006', 'written', 'written', 'written']);
    const outcomes = await writes(transactional, 3, `BEGIN; ${WRITE}; COMMIT`);
    expect(outcomes).toEqual(['25006', 'written', 'written']);
    expect(await pair.standby.query('SELECT count(*)::int FROM items')).toEqual([{ count: 8 }]);

    // Its holder carries on, and the connection goes when it comes back.
    expect((await reader.value.query('SELECT FROM items')).rowCount).toBe(3);
    await reader.release();
    await pair.primary.waitFor(
      "(SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend') = 1",
    );
  }, 60_000);
});
