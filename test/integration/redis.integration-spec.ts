import { randomUUID } from 'node:crypto';
import { inspect } from 'node:util';
import { afterAll, afterEach, beforeAll, describe, expect, it } from '@jest/globals';
import { GenericKeyedObjectPool, GenericObjectPool } from 'nestjs-pool/core';
import { redisFactory } from 'nestjs-pool/redis';
import { redisDriver } from '../../lib/drivers/redis/redis-driver.js';
import { describeWithServer } from '../support/servers.js';
import { TcpProxy } from '../support/tcp-proxy.js';
import { until } from '../support/until.js';
import { Redis } from './redis-server.fixture.js';

describeWithServer('REDIS_URL', 'a Redis pool', (url) => {
  const prefix = `nestjs-pool-test:${randomUUID()}:`;
  const keys: string[] = [];
  const cleanups: (() => unknown)[] = [];
  const reclaim = { removeAbandonedOnMaintenance: true, removeAbandonedTimeout: '20ms' };
  let other: Redis;

  const newKey = () => keys[keys.push(prefix + keys.length) - 1]!;
  const urlWith = (parts) => Object.assign(new URL(url), parts).href;
  const idOf = (redis) => redis.client('ID');
  const describeClient = async (id) => String(await other.client('LIST', 'ID', id));

  function poolOf(target: any = url, config = {}) {
    const pool = new GenericObjectPool(redisFactory(target), { maxTotal: 1, ...config });
    cleanups.push(() => pool.close({ timeoutMillis: 0 }));
    return pool;
  }

  async function startProxy() {
    const proxy = await TcpProxy.start(url);
    cleanups.push(() => proxy.close());
    return proxy;
  }

  beforeAll(() => void (other = new Redis(url)));
  afterEach(async () => {
    for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
  });
  afterAll(async () => {
    await other.del(newKey(), ...keys);
    await other.quit();
  });

  it("has Jedis's defaults, and validates with a PING", async () => {
    const proxy = await startProxy();
    const pool = poolOf(proxy.url);
    expect(pool.config).toMatchObject({
      testWhileIdle: true,
      numTestsPerEvictionRun: -1,
      timeBetweenEvictionRunsMillis: 30_000,
      softMinEvictableIdleTimeMillis: 60_000,
    });

    await pool.addObject();
    const before = proxy.bytesToServer;
    await pool.evict();
    expect(proxy.bytesToServer - before).toBe('*1\r\n$4\r\nping\r\n'.length);
    expect(pool.stats().numIdle).toBe(1);
  });

  it('counts twenty concurrent WATCH increments while a blocking pop delays nobody', async () => {
    const pool = poolOf(url, { maxTotal: 8 });
    const [counter, queue] = [newKey(), newKey()];
    const popping = pool.use((redis) => redis.blpop(queue, 0));

    const increment = async (redis: Redis) => {
      for (;;) {
        await redis.watch(counter);
        const next = Number(await redis.get(counter)) + 1;
        if (await redis.multi().set(counter, next).exec()) return;
      }
    };
    await Promise.all(Array.from({ length: 20 }, () => pool.use(increment)));
    expect(await other.get(counter)).toBe('20');

    await other.rpush(queue, 'job');
    expect(await popping).toEqual([queue, 'job']);
  });

  it('gives each key its own target', async () => {
    const factory = redisFactory(
      async (tenant) => ({ alice: urlWith({ pathname: '/1' }) })[tenant]!,
    );
    const pool = new GenericKeyedObjectPool(factory);
    cleanups.push(() => pool.close());

    expect(factory.keyed).toBe(true);
    expect(await pool.use('alice', (redis) => redis.client('INFO'))).toContain(' db=1 ');
    await expect(pool.borrow('bob')).rejects.toMatchObject({
      cause: { message: expect.stringContaining('got neither') },
    });
  });

  it("takes options from a URL's query, except those that would break a lease", async () => {
    const pool = poolOf(urlWith({ search: '?connectionName=shop&enableAutoPipelining=true' }));

    await pool.use(async (redis) => {
      expect(await redis.client('GETNAME')).toBe('shop');
      expect(redis.options.enableAutoPipelining).toBe(false);
    });
  });

  it('closes and replaces the connections of a factory that has only create', async () => {
    const pool = new GenericObjectPool({ create: () => new Redis(url) });
    cleanups.push(() => pool.close());
    const killed = await pool.use((lent) => lent);

    await other.client('KILL', 'ID', await idOf(killed));
    // Older releases stop reconnecting too, but keep that status.
    if (redisDriver.isAtLeast('6.2.0')) await until(() => expect(killed.status).toBe('end'));
    await until(() => expect(pool.stats().destroyedCount).toBe(1));
    expect((killed as any).reconnectTimeout).toBeNull();
    const id = await pool.use(idOf);
    await pool.close();
    await until(async () => expect(await describeClient(id)).toBe(''));
  });

  describe('on return', () => {
    it('spends no round trip or promise on a connection whose transaction ended', async () => {
      const factory = redisFactory(url);
      const redis = await factory.create({ signal: new AbortController().signal, invalidate() {} });
      cleanups.push(() => factory.destroy!(redis, 'closed'));

      await redis.watch(newKey());
      await redis.multi().get(newKey()).exec();
      expect(factory.passivate!(redis)).toBeUndefined();
      expect(redis.commandQueue.length).toBe(0);
    });

    it.each([
      ['multi()', (redis) => redis.multi({ pipeline: false })],
      ['call()', (redis) => redis.call('MULTI')],
      ['a pipeline', (redis) => redis.pipeline().call('Multi').exec()],
    ])('discards a transaction opened with %s', async (_, begin) => {
      const [pool, key] = [poolOf(), newKey()];
      await pool.use(async (redis) => {
        await begin(redis);
        await redis.set(key, 'never');
      });

      expect(await pool.use((redis) => redis.get(key))).toBeNull();
      expect(pool.stats().createdCount).toBe(1);
    });

    it.each([
      ['left alone', () => {}],
      ['followed by a stray EXEC', (redis) => redis.exec().catch(() => {})],
      ['followed by a stray DISCARD', (redis) => redis.discard().catch(() => {})],
    ])('clears a WATCH %s', async (_, after) => {
      const [pool, key] = [poolOf(), newKey()];
      await pool.use((redis) => redis.watch(key).then(() => after(redis)));
      await other.set(key, 'changed');

      expect(await pool.use((redis) => redis.multi().get(key).exec())).toEqual([[null, 'changed']]);
      expect(pool.stats().createdCount).toBe(1);
    });

    it.each([
      ['directly', (redis) => redis.select(2)],
      ['in a transaction', (redis) => redis.multi().select(2).exec()],
      ['without waiting', (redis) => void redis.select(2)],
    ])('goes back to its own database after a SELECT sent %s', async (_, select) => {
      const pool = poolOf(urlWith({ pathname: '/1' }));
      await pool.use(select);

      expect(await pool.use((redis) => redis.client('INFO'))).toContain(' db=1 ');
      expect(pool.stats().createdCount).toBe(1);
    });

    it.each([
      ['SUBSCRIBE', (redis) => redis.subscribe(newKey())],
      ['PSUBSCRIBE', (redis) => redis.psubscribe(newKey())],
      ['CLIENT SETNAME', (redis) => redis.client('SETNAME', 'mine')],
      ['CLIENT TRACKING', (redis) => redis.call('CLIENT', 'tracking', 'on')],
      ['RESET', (redis) => redis.reset()],
      ['a pop left blocking', (redis) => void redis.blpop(newKey(), 0).catch(() => {})],
      ['a call() left blocking', (redis) => void redis.call('BLPOP', newKey(), 0).catch(() => {})],
      ['quit()', (redis) => redis.quit()],
      ['disconnect()', (redis) => redis.disconnect()],
    ])('closes the connection after %s', async (_, work) => {
      const pool = poolOf();
      const id = await pool.use(idOf);
      await pool.use(work);

      expect(await pool.use(idOf)).not.toBe(id);
      await until(async () => expect(await describeClient(id)).toBe(''));
    });

    it('lets a command that was not awaited finish', async () => {
      const { hostname: host, port, username, password } = new URL(url);
      const pool = poolOf({ host, port: +port, username, password, enableAutoPipelining: true });
      const key = newKey();
      await pool.use((redis) => void redis.incr(key));

      await pool.use(async (redis) => {
        expect(redis.commandQueue.length).toBe(0);
        expect(await redis.get(key)).toBe('1');
      });
      expect(pool.stats().createdCount).toBe(1);
    });
  });

  describe('when things go wrong', () => {
    it('drops an idle connection that was killed, and does not reconnect it', async () => {
      const { port } = await startProxy();
      const { username, password } = new URL(url);
      const pool = poolOf({ host: '127.0.0.1', port, username, password, retryStrategy: () => 0 });
      const redis = await pool.use((lent) => lent);

      await other.client('KILL', 'ID', await idOf(redis));
      await until(() => expect(pool.stats()).toMatchObject({ numIdle: 0, destroyedCount: 1 }));
      expect(redis.status).toBe('end');
      expect(await pool.use((next) => next.ping())).toBe('PONG');
    });

    it('ends the lease of a connection that is cut, and rejects its commands', async () => {
      const proxy = await startProxy();
      const lease = await poolOf(proxy.url).borrow();
      const popping = lease.value.blpop(newKey(), 0);

      proxy.cut();
      await expect(popping).rejects.toThrow('Connection is closed');
      await until(() => expect(lease.signal.aborted).toBe(true));
      expect(proxy.accepted).toBe(1);
    });

    it('reclaims an abandoned blocking pop, which then takes no element', async () => {
      const [pool, queue] = [poolOf(), newKey()];
      const redis = (await pool.borrow()).value;
      const id = await idOf(redis);
      const popping = redis.blpop(queue, 0);
      await until(async () => expect(await describeClient(id)).toContain('cmd=blpop'));

      pool.setAbandonedConfig(reclaim);
      await expect(popping).rejects.toThrow('Connection is closed');
      await other.rpush(queue, 'job');
      expect(await other.llen(queue)).toBe(1);
      expect(pool.stats().abandonedCount).toBe(1);
    });

    it('closes the socket and rejects commands on a network that has gone silent', async () => {
      const proxy = await startProxy();
      const pool = poolOf(proxy.url);
      const redis = (await pool.borrow()).value;
      proxy.blackHole();
      const pinging = redis.ping();

      pool.setAbandonedConfig(reclaim);
      await expect(pinging).rejects.toThrow('Connection is closed');
      expect(redis.stream.destroyed).toBe(true);
    });

    it('closes the socket when its create is aborted', async () => {
      const proxy = await startProxy();
      proxy.blackHole();
      const controller = new AbortController();
      const context = { signal: controller.signal, invalidate() {} };
      const creating = redisFactory(proxy.url).create(context);
      await until(() => expect(proxy.bytesToServer).toBeGreaterThan(0));

      controller.abort('too slow');
      await expect(creating).rejects.toBe('too slow');
      await until(() => expect(proxy.open).toBe(0));
    });

    it('rejects a MULTI that is built after the connection died, without throwing', async () => {
      const pool = poolOf();
      pool.setAbandonedConfig({ useUsageTracking: true });
      const { value: redis, signal } = await pool.borrow();
      await other.client('KILL', 'ID', await idOf(redis));
      await until(() => expect(signal.aborted).toBe(true));
      await expect(redis.multi().ping().exec()).rejects.toThrow();
    });

    it('fails a command on an ended lease as ioredis would, without throwing', async () => {
      const pool = poolOf();
      pool.setAbandonedConfig({ useUsageTracking: true });
      const lease = await pool.borrow();
      const redis: any = lease.value;
      redis.defineCommand('mine', { lua: 'return 1', numberOfKeys: 0 });
      await lease.release();
      const ended = { code: 'LEASE_ENDED' };

      await expect(redis.getBuffer('key')).rejects.toMatchObject(ended);
      await expect(redis.mine()).rejects.toMatchObject(ended);
      expect(await new Promise((resolve) => redis.get('key', resolve))).toMatchObject(ended);
      expect(() => redis.multi()).toThrow();
    });

    it('names the cause when the server is down', async () => {
      const proxy = await TcpProxy.start(url);
      await proxy.close();

      await expect(poolOf(proxy.url).borrow()).rejects.toMatchObject({
        code: 'POOL_CREATE_FAILED',
        cause: { code: 'ECONNREFUSED' },
      });
    });

    it('fails on a database that does not exist, where ioredis would use database 0', async () => {
      await expect(poolOf(urlWith({ pathname: '/99999' })).borrow()).rejects.toMatchObject({
        cause: { message: expect.stringContaining('out of range') },
      });
    });

    it('names a refused login without showing the password', async () => {
      const target = urlWith({ username: 'nestjs-pool-nobody', password: 'hunter2%40x' });
      const error = await poolOf(target)
        .borrow()
        .catch((thrown) => thrown);

      expect(error.cause.message).toContain('WRONGPASS');
      expect(inspect(error, { depth: null, showHidden: true })).not.toContain('hunter2');
    });
  });
});
