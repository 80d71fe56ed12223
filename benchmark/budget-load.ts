// What a fleet with a budget costs Redis. It counts all that the server does, so use an idle one.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { GenericObjectPool } from 'nestjs-pool/core';
import { redisBudget } from 'nestjs-pool/redis';

const SETTLE_MILLIS = 4000;
const MEASURE_MILLIS = 10_000;

const url = process.env.REDIS_URL;
if (!url) throw new Error('Set REDIS_URL to the URL of a Redis server that nothing else uses.');
const redis = new Redis(url);

async function readCounters() {
  const info = await redis.info('everything');
  const read = (pattern: string) => Number(new RegExp(`${pattern}([\\d.]+)`).exec(info)?.[1] ?? 0);
  return {
    seconds: performance.now() / 1000,
    sent: read('cmdstat_evalsha:calls=') + read('cmdstat_eval:calls='),
    processed: read('total_commands_processed:'),
    cpu: read('used_cpu_sys:') + read('used_cpu_user:'),
  };
}

/** Each client has two borrowers that never rest. */
async function measure(clients: number, maxTotal: number) {
  const budget = redisBudget(url!, { name: `benchmark-${randomUUID()}`, maxTotal });
  const factory = { create: () => ({}), destroy() {} };
  const pools = Array.from(
    { length: clients },
    () => new GenericObjectPool(factory, { maxWaitMillis: -1 }, undefined, { budget }),
  );
  for (const pool of [...pools, ...pools]) {
    const work = (): Promise<void> => pool.use(() => sleep(100)).then(work, () => {});
    void work();
  }

  await sleep(SETTLE_MILLIS);
  const before = await readCounters();
  await sleep(MEASURE_MILLIS);
  const after = await readCounters();
  await Promise.all(pools.map((pool) => pool.close()));

  const rate = (name: keyof typeof after) =>
    (after[name] - before[name]) / (after.seconds - before.seconds);
  return {
    clients,
    cap: maxTotal,
    'sent/s': Math.round(rate('sent')),
    'sent/s a client': Number((rate('sent') / clients).toFixed(1)),
    "with the script's own/s": Math.round(rate('processed')),
    'Redis CPU %': Number((rate('cpu') * 100).toFixed(1)),
  };
}

const rows = [];
for (const clients of [3, 30, 300]) rows.push(await measure(clients, (clients * 5) / 3));
for (const clients of [30, 300]) rows.push(await measure(clients, 5));
console.table(rows);
redis.disconnect();
