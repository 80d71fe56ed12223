import { NestFactory } from '@nestjs/core';
import { PoolModule, PoolService } from 'nestjs-pool';
import { postgresFactory } from 'nestjs-pool/postgres';
import type { Client } from 'pg';
import type { Round } from '../measure.js';

/** Each calls `atPeak` when it holds the most. */
type Job = (pools: PoolService, size: number, atPeak: () => void) => Promise<unknown>;

const jobs = {
  /** Escapes behind a comment, so that all of the text has to be scanned. */
  text: (pools, bytes, atPeak) =>
    pools.transaction('db', async (db: Client) => {
      const sent = db.query(`/* app */ SELECT length(E'${'\\"'.repeat(bytes / 2)}')`);
      atPeak();
      await sent;
    }),

  nesting(pools, calls, atPeak) {
    const descend = (left: number): Promise<unknown> =>
      pools.transaction(
        'db',
        async (db: Client) => {
          await db.query('SELECT 1');
          return left > 1 ? descend(left - 1) : atPeak();
        },
        { propagation: 'nested' },
      );
    return descend(calls);
  },

  queue: (pools, statements, atPeak) =>
    pools.transaction('db', async (db: Client) => {
      const sent = Array.from({ length: statements }, () => db.query('SELECT 1'));
      atPeak();
      await Promise.all(sent);
    }),
} satisfies Record<string, Job>;

function heapUsed(): number {
  globalThis.gc!();
  return process.memoryUsage().heapUsed;
}

/** One job a round. Its figures are for each byte, call or statement, so linear growth keeps them level. */
export default async function (job: keyof typeof jobs, size: number): Promise<Round> {
  const factory = postgresFactory(process.env.DATABASE_URL!);
  const root = PoolModule.forRoot({ pools: [{ name: 'db', factory, config: { maxTotal: 1 } }] });
  const app = await NestFactory.createApplicationContext(root, { logger: false });
  const pools = app.get(PoolService);

  await jobs[job](pools, size / 10, () => {});
  const before = heapUsed();
  let bytes = 0;
  await jobs[job](pools, size, () => (bytes = (heapUsed() - before) / size));

  return async () => {
    const startedAt = performance.now();
    await jobs[job](pools, size, () => {});
    return { rate: (size * 1000) / (performance.now() - startedAt), bytes };
  };
}
