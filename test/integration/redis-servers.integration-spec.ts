import { execFile } from 'node:child_process';
import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect, promisify } from 'node:util';
import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { GenericKeyedObjectPool, GenericObjectPool } from 'nestjs-pool/core';
import { redisFactory } from 'nestjs-pool/redis';
import { describeWithServer } from '../support/servers.js';
import { TcpProxy } from '../support/tcp-proxy.js';
import { until } from '../support/until.js';
import { freePort } from '../support/throwaway-server.js';
import { RedisServer } from './redis-server.fixture.js';

describeWithServer('REDIS_URL', 'a Redis pool on servers of its own', () => {
  const cleanups: (() => unknown)[] = [];
  afterEach(async () => {
    jest.restoreAllMocks();
    for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
  });

  async function startServer(config?: string[], args?: string[]) {
    const server = await RedisServer.start(config, args);
    cleanups.push(() => server.close());
    return server;
  }

  function poolOf(factory, config = {}) {
    const pool = new GenericObjectPool<any>(factory, { maxTotal: 3, ...config });
    cleanups.push(() => pool.close({ timeoutMillis: 0 }));
    return pool;
  }

  async function fill(pool) {
    const leases = await Promise.all([pool.borrow(), pool.borrow(), pool.borrow()]);
    for (const lease of leases) await lease.release();
  }

  describe('with a password', () => {
    it('takes options beside a URL', async () => {
      const { url } = await startServer(['requirepass hunter2']);
      const pool = poolOf(
        redisFactory(`${url}/2`, { password: 'hunter2', connectionName: 'shop' }),
      );

      expect(await pool.use((redis) => redis.client('INFO'))).toMatch(/ name=shop .* db=2 /);
    });

    it('gives the options to every key', async () => {
      const { url } = await startServer(['requirepass hunter2']);
      const factory = redisFactory((db) => `${url}/${db}`, { password: () => 'hunter2' });
      const pool = new GenericKeyedObjectPool(factory);
      cleanups.push(() => pool.close());

      expect(await pool.use('3', (redis) => redis.client('INFO'))).toContain(' db=3 ');
    });

    it('asks a function for the password of each new connection', async () => {
      const { url } = await startServer(['requirepass first']);
      let password = 'first';
      const pool = poolOf(redisFactory(url, { password: async () => password }));
      const lease = await pool.borrow();
      await lease.value.config('SET', 'requirepass', (password = 'second'));

      expect(await pool.use((redis) => redis.ping())).toBe('PONG');
      expect(pool.stats().createdCount).toBe(2);
    });

    it.each([
      ['a wrong password', () => 'hunter2', 'WRONGPASS'],
      ['nothing', () => undefined, 'must give a string'],
    ])('names the cause when the function gives %s', async (_, password: any, cause) => {
      const { url } = await startServer(['requirepass other']);
      const pool = poolOf(redisFactory(url, { password }));
      const error = await pool.borrow().catch((thrown) => thrown);

      expect(error.cause.message).toContain(cause);
      expect(inspect(error, { depth: null, showHidden: true })).not.toContain('hunter2');
    });
  });

  it('connects over TLS, and refuses a certificate that it does not trust', async () => {
    const directory = await mkdtemp(join(tmpdir(), 'nestjs-pool-tls-'));
    cleanups.push(() => rm(directory, { recursive: true }));
    const [key, cert] = [join(directory, 'key.pem'), join(directory, 'cert.pem')];
    await promisify(execFile)('openssl', [
      ...'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1'.split(' '),
      ...[
        '-subj',
        '/CN=test',
        '-addext',
        'subjectAltName=IP:127.0.0.1',
        '-keyout',
        key,
        '-out',
        cert,
      ],
    ]);
    const port = await freePort();
    await startServer([
      `tls-port ${port}`,
      `tls-key-file ${key}`,
      `tls-cert-file ${cert}`,
      'tls-auth-clients no',
    ]);
    const url = `rediss://127.0.0.1:${port}`;

    const pool = poolOf(redisFactory(url, { tls: { ca: await readFile(cert) } }));
    expect(await pool.use(async (redis) => [await redis.ping(), redis.stream.authorized])).toEqual([
      'PONG',
      true,
    ]);
    await expect(poolOf(redisFactory(url)).borrow()).rejects.toMatchObject({
      cause: { code: 'DEPTH_ZERO_SELF_SIGNED_CERT' },
    });
  });

  it('connects through Sentinel although the first round of sentinels failed', async () => {
    const primary = await startServer();
    const sentinel = await startServer(
      [`sentinel monitor main 127.0.0.1 ${primary.port} 1`],
      ['--sentinel'],
    );
    const proxy = await TcpProxy.start(sentinel.url);
    cleanups.push(() => proxy.close());
    proxy.refuse();
    const sentinels = [await freePort(), proxy.port].map((port) => ({ host: '127.0.0.1', port }));
    const sentinelRetryStrategy = () => (proxy.heal(), 1);
    const pool = poolOf(redisFactory({ sentinels, name: 'main', sentinelRetryStrategy }));

    expect(await pool.use((redis) => redis.info('server'))).toContain(`tcp_port:${primary.port}`);
  });

  describe('in a failover', () => {
    const write = (redis) => redis.set('key', 1);
    /** Its new primary never answers, which is all the same to its clients. */
    const demote = async (server) => server.call('REPLICAOF', '127.0.0.1', await freePort());

    /** A pool of three, and a name that can be moved to another server. */
    async function behindName(options = {}) {
      const [old, next] = [await startServer(), await startServer()];
      const name = { url: old.url };
      const factory = redisFactory(() => name.url, options);
      const pool = poolOf({ ...factory, keyed: undefined });
      await fill(pool);
      return { old, pool, moveName: () => (name.url = next.url) };
    }

    it.each([
      ['a command', write],
      ['a callback', (redis) => new Promise((resolve) => redis.set('key', 1, resolve))],
      ['a pipeline', (redis) => redis.pipeline().set('key', 1).exec()],
      ['a transaction', (redis) => redis.multi().set('key', 1).exec()],
      ['a script', (redis) => redis.eval("return redis.call('set', 'key', 1)", 0)],
    ])('retires every connection when %s is refused, even if that is caught', async (_, work) => {
      const { old, pool, moveName } = await behindName();
      await demote(old);
      moveName();
      await pool.use(async (redis) => {
        await work(redis).catch(() => {});
        expect(await redis.ping()).toBe('PONG');
      });

      expect(await Promise.all([1, 2, 3].map(() => pool.use(write)))).toEqual(['OK', 'OK', 'OK']);
      await until(() => expect(pool.stats().destroyedCount).toBe(3));
    });

    it('retires every connection when the server refuses even reads', async () => {
      const { old, pool, moveName } = await behindName();
      await old.call('CONFIG', 'SET', 'replica-serve-stale-data', 'no');
      await demote(old);
      moveName();
      await pool.use((redis) => redis.get('key')).catch(() => {});

      expect(await pool.use((redis) => redis.get('key'))).toBeNull();
      await until(() => expect(pool.stats().destroyedCount).toBe(3));
    });

    it.each([{}, { enableReadyCheck: false }])(
      'finds the new primary when the name moves late, with %j',
      async (options) => {
        const { old, pool, moveName } = await behindName(options);
        await demote(old);
        await expect(pool.use(write)).rejects.toThrow('READONLY');
        await expect(pool.use(write)).rejects.toThrow('READONLY');
        moveName();

        await until(() => pool.use(write));
      },
    );

    it('does not churn on a replica, but looks again once a minute', async () => {
      const replica = await startServer();
      await demote(replica);
      const pool = poolOf(redisFactory(replica.url));
      for (let i = 0; i < 20; i++) await expect(pool.use(write)).rejects.toThrow('READONLY');
      expect(pool.stats()).toMatchObject({ createdCount: 1, destroyedCount: 0 });

      const now = performance.now.bind(performance);
      jest.spyOn(performance, 'now').mockImplementation(() => now() + 60_000);
      await expect(pool.use(write)).rejects.toThrow('READONLY');
      await until(() => expect(pool.stats().destroyedCount).toBe(1));
    });

    it('keeps connections after errors that a new one would get too', async () => {
      const server = await startServer();
      const pool = poolOf(redisFactory(server.url));
      await pool.use(write);
      await expect(pool.use((redis) => redis.lpush('key', 1))).rejects.toThrow('WRONGTYPE');
      await expect(pool.use((redis) => redis.call('nothing', 'READONLY'))).rejects.toThrow(
        'unknown',
      );
      await server.call('CONFIG', 'SET', 'maxmemory', 1);
      await expect(pool.use(write)).rejects.toThrow('OOM');

      expect(pool.stats()).toMatchObject({ createdCount: 1, destroyedCount: 0 });
    });

    it('takes reconnectOnError as a wish for a new connection, and repeats nothing', async () => {
      const server = await startServer();
      const pool = poolOf(redisFactory(server.url, { reconnectOnError: () => 2 }));
      const script = "redis.call('incr', 'runs') return redis.error_reply('CUSTOM error')";
      await expect(pool.use((redis) => redis.eval(script, 0))).rejects.toThrow('CUSTOM');

      expect(await pool.use((redis) => redis.get('runs'))).toBe('1');
      expect(pool.stats().createdCount).toBe(2);
    });

    it.each([
      ['idle', (pool, silence) => fill(pool).then(silence)],
      ['held but unused', (pool, silence) => pool.use(silence)],
    ])('does not lend a connection that went silent while %s', async (_, leaveSilent) => {
      const proxy = await TcpProxy.start((await startServer()).url);
      const direct = await startServer();
      cleanups.push(() => proxy.close());
      let url = proxy.url;
      const pool = poolOf(
        { ...redisFactory(() => url), keyed: undefined },
        { hookTimeoutMillis: 500 },
      );
      await leaveSilent(pool, async () => {
        proxy.blackHole();
        url = direct.url;
        await sleep(600);
      });

      expect(await pool.use(write)).toBe('OK');
    });
  });
});
