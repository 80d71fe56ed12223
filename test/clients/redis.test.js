import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { describe, it } from 'node:test';
import { createClient } from 'redis';
import { EVICT, recipe, RECLAIM, startPool, startRelay, until, warningsDuring } from './support.js';

const key = `nestjs-pool:${randomUUID()}`;
const nodeRedisFactory = await recipe('nodeRedisFactory');
const createOnly = (options) => ({ create: () => createClient(options).connect() });

async function start(t, makeFactory, settings) {
  const url = new URL(process.env.REDIS_URL ?? 'redis://127.0.0.1:6379');
  const relay = await startRelay(t, url.port || 6379, url.hostname);
  url.host = `127.0.0.1:${relay.port}`;
  return { relay, ...(await startPool(t, makeFactory({ url: url.href }), settings)) };
}

const factories = { '{ create }': createOnly, recipe: nodeRedisFactory };
for (const [name, makeFactory] of Object.entries(factories)) {
  void describe(`node-redis, by ${name}`, () => {
    void it('is closed on eviction', async (t) => {
      const warnings = warningsDuring(t);
      const { run, relay } = await start(t, makeFactory, { config: EVICT });
      assert.equal(await run((redis) => redis.ping()), 'PONG');
      await until(() => relay.open.size === 0);
      assert.deepEqual(warnings, []);
    });

    void it('is closed on reclaiming, in the middle of a blocking command', async (t) => {
      const { run, relay } = await start(t, makeFactory, { abandoned: RECLAIM });
      await assert.rejects(run((redis) => redis.blPop(key, 0)));
      await until(() => relay.open.size === 0);
    });

    void it('is replaced when the server hangs up, and the old one stays closed', async (t) => {
      const { run, relay, pool } = await start(t, makeFactory);
      const first = await pool.use((raw) => raw);
      relay.cut();
      await until(() => pool.stats().destroyedCount === 1);
      assert.deepEqual([await run((redis) => redis.ping()), first.isOpen], ['PONG', false]);
      await until(() => relay.open.size === 1);
    });

    void it('can subscribe and unsubscribe', async (t) => {
      const { run } = await start(t, makeFactory);
      const isStillSubscribed = await run(async (redis) => {
        const listener = () => {};
        await redis.subscribe(key, listener);
        await redis.unsubscribe(key, listener);
        return redis.isPubSubActive;
      });
      assert.equal(isStillSubscribed, false);
    });
  });
}

void it('the node-redis recipe leaves no WATCH for the next borrower', async (t) => {
  const { run, relay } = await start(t, nodeRedisFactory);
  await run((redis) => redis.watch(key));
  const replies = await run(async (redis) => {
    await redis.set(key, 'changed', { PX: 10_000 });
    return redis.multi().del(key).exec();
  });
  assert.deepEqual([replies, relay.made], [[1], 1]);
});
