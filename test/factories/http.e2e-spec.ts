import { AsyncLocalStorage } from 'node:async_hooks';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import net from 'node:net';
import { Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { afterEach, describe, expect, it } from '@jest/globals';
import { GenericKeyedObjectPool } from 'nestjs-pool/core';
import { httpFactory } from 'nestjs-pool/http';
import { buildConnector, Client, fetch } from 'undici';
import { TcpProxy } from '../support/tcp-proxy.js';
import { until } from '../support/until.js';

/** More than undici buffers, and more than the pool does. */
const [LARGE, HUGE] = [1_000_000, 70 * 2 ** 20];
const routes = {
  '/': (res) => res.end('ok'),
  '/echo': (res, req) => res.end(req.headers['x-added']),
  '/empty': (res) => res.writeHead(204).end(),
  '/close': (res) => res.setHeader('connection', 'close').end('bye'),
  '/brief': (res) => res.setHeader('keep-alive', 'timeout=1').end('brief'),
  '/endless': (res) => res.write('more to come'),
  '/large': (res) => res.end(Buffer.alloc(LARGE, 'x')),
  '/huge': (res) => res.end(Buffer.alloc(HUGE)),
  '/hang': () => {},
  '/break': (res) => res.destroy(),
};
const canCompose = 'compose' in Client.prototype;
const cleanups: (() => unknown)[] = [];
afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
});

async function listen(server: net.Server, scheme = 'http') {
  const state = { origin: '', accepted: 0, requests: 0, sockets: new Set<net.Socket>() };
  server.on('request', () => state.requests++);
  server.on('connection', (socket) => {
    state.accepted++;
    state.sockets.add(socket);
    socket.on('error', () => {}).on('close', () => state.sockets.delete(socket));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  state.origin = `${scheme}://127.0.0.1:${(server.address() as net.AddressInfo).port}`;
  cleanups.push(() => {
    for (const socket of state.sockets) socket.destroy();
    return new Promise((resolve) => server.close(resolve));
  });
  return state;
}

const serve = () =>
  listen(http.createServer({ keepAliveTimeout: 60_000 }, (req, res) => routes[req.url!](res, req)));

function poolOf(config = {}, options = {}, abandoned?) {
  const pool = new GenericKeyedObjectPool(httpFactory(options), config, abandoned);
  cleanups.push(() => pool.close({ timeoutMillis: 0 }));
  return pool;
}

const send = (client, path) => client.request({ method: 'GET', path });
const read = async (client, path = '/') => (await send(client, path)).body.text();
const get = (pool, { origin }, path = '/') => pool.use(origin, (client) => read(client, path));

describe('an HTTP pool', () => {
  it('serves requests in turn over one socket', async () => {
    const [server, pool] = [await serve(), poolOf()];

    for (let i = 0; i < 10; i++) expect(await get(pool, server)).toBe('ok');
    await pool.use(server.origin, (client) => send(client, '/empty'));
    await pool.use(server.origin, async (dispatcher) => {
      expect(await (await fetch(server.origin, { dispatcher })).text()).toBe('ok');
    });
    expect(await get(pool, server)).toBe('ok');
    expect(server.accepted).toBe(1);
  });

  it('shakes hands once for many requests over TLS', async () => {
    // A pre-shared key spares the test a certificate.
    const psk = Buffer.alloc(32, 1);
    const tls = { ciphers: 'PSK+HIGH', maxVersion: 'TLSv1.2' } as const;
    const secure = https.createServer({ ...tls, pskCallback: () => psk }, (_, res) =>
      res.end('ok'),
    );
    const server = await listen(secure, 'https');
    const pskCallback = () => ({ psk, identity: 'test' });
    const pool = poolOf({}, { connect: { ...tls, pskCallback, checkServerIdentity() {} } });

    await pool.addObject(server.origin);
    for (let i = 0; i < 3; i++) expect(await get(pool, server)).toBe('ok');
    await pool.use(server.origin, async (dispatcher) => {
      expect(await (await fetch(server.origin, { dispatcher })).text()).toBe('ok');
    });
    expect(server.accepted).toBe(1);
  });

  it('opens 2 sockets a route, unless the route has its own limit', async () => {
    const [plain, busy] = [await serve(), await serve()];
    const pool = poolOf({ perKey: { [busy.origin]: { maxTotalPerKey: 5 } } });

    const burst = (server) => Array.from({ length: 30 }, () => get(pool, server));
    await Promise.all([...burst(plain), ...burst(busy)]);
    await until(() => expect([plain.accepted, busy.accepted]).toEqual([2, 5]));
  });

  it('holds 20 sockets in all, and closes the least recently used for a new route', async () => {
    const pool = poolOf();
    const servers = await Promise.all(Array.from({ length: 21 }, serve));

    for (const server of servers) await get(pool, server);
    await until(() =>
      expect(servers.map(({ sockets }) => sockets.size)).toEqual([0, ...Array(20).fill(1)]),
    );
  });

  it("drops a connection when the server's keep-alive time is up", async () => {
    const [server, pool] = [await serve(), poolOf({}, { keepAliveTimeoutThreshold: 900 })];

    await get(pool, server, '/brief');
    await until(() => expect(pool.stats()).toMatchObject({ numIdle: 0, destroyedCount: 1 }));
    expect(await get(pool, server)).toBe('ok');
    expect(server.accepted).toBe(2);
  });

  it.each([
    ['Connection: close', (client) => read(client, '/close')],
    ['a keep-alive too short to rely on', (client) => read(client, '/brief')],
    ['a small unread body', (client) => send(client, '/')],
    [
      'an unread body given to a callback',
      (client) => new Promise((done) => client.request({ method: 'GET', path: '/' }, done)),
    ],
    ['a body that is still arriving', (client) => send(client, '/endless')],
    ['a request left unanswered', (client) => void send(client, '/hang').catch(() => {})],
    ["the client's own close()", (client) => client.close()],
    ["the client's own destroy()", (client) => client.destroy()],
  ])('does not reuse a connection after %s', async (_, work) => {
    const [server, pool] = [await serve(), poolOf()];

    await pool.use(server.origin, work);
    expect(await get(pool, server)).toBe('ok');
    await until(() => {
      expect(pool.stats()).toMatchObject({ createdCount: 2, destroyedCount: 1 });
      expect([server.accepted, server.sockets.size]).toEqual([2, 1]);
    });
  });

  it('does not reuse a connection that was upgraded', async () => {
    const upgrading = http.createServer().on('upgrade', (_request, socket) => {
      socket.write('HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\n');
    });
    const [server, pool] = [await listen(upgrading), poolOf()];

    await pool.use(server.origin, (client) => client.upgrade({ path: '/', protocol: 'echo' }));
    await until(() => expect(pool.stats()).toMatchObject({ numIdle: 0, destroyedCount: 1 }));
  });

  it('lets a holder read on, and ask again, after the server closed in good order', async () => {
    const [server, pool] = [await serve(), poolOf()];
    const lease = await pool.borrow(server.origin);

    const { body } = await send(lease.value, '/close');
    await until(() => expect(server.sockets.size).toBe(0));
    expect(await body.text()).toBe('bye');
    expect(await read(lease.value)).toBe('ok');
    expect(lease.signal.aborted).toBe(false);
    await lease.release();
  });

  it("keeps nothing of the context in which a holder's request reconnected", async () => {
    const [server, pool] = [await serve(), poolOf()];
    const storage = new AsyncLocalStorage<object>();
    let store: WeakRef<object>;
    await pool.use(server.origin, async (client) => {
      await read(client, '/close');
      await until(() => expect(server.sockets.size).toBe(0));
      store = new WeakRef({});
      await storage.run(store.deref()!, () => read(client));
    });
    expect(await get(pool, server)).toBe('ok');

    await until(() => {
      globalThis.gc!();
      expect(store.deref() === undefined).toBe(true);
    }, 2000);
    expect([server.accepted, server.sockets.size]).toEqual([2, 1]);
  });

  it('ends the lease when the connection breaks during a request', async () => {
    const [server, pool] = [await serve(), poolOf()];
    const lease = await pool.borrow(server.origin);

    await expect(read(lease.value, '/break')).rejects.toMatchObject({ code: 'UND_ERR_SOCKET' });
    await until(() => expect(pool.stats()).toMatchObject({ numActive: 0, destroyedCount: 1 }));
    expect(lease.signal.aborted).toBe(true);
    expect(server.accepted).toBe(1);
  });

  it.each([
    ['used', 'closes', (socket) => socket.end()],
    ['used', 'resets', (socket) => socket.resetAndDestroy()],
    ['unused', 'closes', (socket) => socket.end()],
    ['unused', 'resets', (socket) => socket.resetAndDestroy()],
    ['unused', 'times out', (socket) => socket.write('HTTP/1.1 408 Request Timeout\r\n\r\n')],
  ])('drops an idle, %s connection that the server %s', async (state, _, end) => {
    const [server, pool] = [await serve(), poolOf()];
    await pool.use(server.origin, (client) => state === 'used' && read(client));
    await until(() => expect([pool.stats().numIdle, server.sockets.size]).toEqual([1, 1]));

    server.sockets.forEach(end);
    await until(() => expect(pool.stats()).toMatchObject({ numIdle: 0, destroyedCount: 1 }));
    expect(server.accepted).toBe(1);
    expect(await get(pool, server)).toBe('ok');
  });

  it('rejects the request and closes the socket of an abandoned connection', async () => {
    const [server, pool] = [await serve(), poolOf()];
    const request = read((await pool.borrow(server.origin)).value, '/hang');
    await until(() => expect(server.requests).toBe(1));

    pool.setAbandonedConfig({ removeAbandonedOnMaintenance: true, removeAbandonedTimeout: '20ms' });
    await expect(request).rejects.toMatchObject({ code: 'UND_ERR_DESTROYED' });
    await until(() => expect(server.sockets.size).toBe(0));
  });

  it('closes the socket on a network that has gone silent', async () => {
    const proxy = await TcpProxy.start((await serve()).origin);
    cleanups.push(() => proxy.close());
    const lease = await poolOf().borrow(proxy.url);
    proxy.blackHole();
    const failure = read(lease.value).catch((error) => error);
    await until(() => expect(proxy.bytesToServer).toBeGreaterThan(0));

    await lease.invalidate();
    expect(await failure).toMatchObject({ code: 'UND_ERR_DESTROYED' });
    await until(() => expect(proxy.open).toBe(0));
  });

  it('spends no promise on the return of a clean connection', async () => {
    const [server, factory] = [await serve(), httpFactory()];
    const context = { key: server.origin, signal: new AbortController().signal, invalidate() {} };
    const client = await factory.create(context);
    cleanups.push(() => factory.destroy!(client, 'closed'));

    await read(client);
    expect(factory.passivate!(client)).toBeUndefined();
  });

  it('fails the borrow when the origin is down', async () => {
    const server = net.createServer();
    const { origin } = await listen(server);
    await new Promise((resolve) => server.close(resolve));

    await expect(poolOf().borrow(origin)).rejects.toMatchObject({
      code: 'POOL_CREATE_FAILED',
      cause: { code: 'ECONNREFUSED' },
    });
  });

  it('cuts a TLS handshake when its create is aborted', async () => {
    const server = await listen(
      net.createServer((socket) => socket.resume()),
      'https',
    );
    const controller = new AbortController();
    const context = { key: server.origin, signal: controller.signal, invalidate() {} };
    const creating = httpFactory().create(context);
    await until(() => expect(server.sockets.size).toBe(1));

    controller.abort('too slow');
    await expect(creating).rejects.toBe('too slow');
    await until(() => expect(server.sockets.size).toBe(0));
  });

  it("connects through the user's own connector", async () => {
    const server = await serve();
    const ports: string[] = [];
    const connect = (options, callback) => {
      ports.push(options.port);
      buildConnector({})(options, callback);
    };

    expect(await get(poolOf({}, { connect }), server)).toBe('ok');
    expect(ports).toEqual([new URL(server.origin).port]);
  });

  it('takes an origin with a trailing slash', async () => {
    expect(await get(poolOf(), { origin: `${(await serve()).origin}/` })).toBe('ok');
  });

  it.each([
    ['HOST', 'must start with http://'],
    ['ftp://HOST', 'must start with http://'],
    ['http://HOST/orders', 'must be an origin'],
    ['http://user:hunter2@HOST', 'must be an origin'],
  ])('refuses the key %s without connecting or showing a password', async (key, message) => {
    const server = await serve();
    const borrowing = poolOf().borrow(key.replace('HOST', new URL(server.origin).host));
    const error = await borrowing.catch((thrown) => thrown);

    expect(error.cause.message).toContain(message);
    expect(inspect(error, { depth: null })).not.toContain('hunter2');
    expect(server.accepted).toBe(0);
  });
});

describe('requests that share a lease', () => {
  const passOn = (dispatch) => (options, handler) => dispatch(options, handler);
  /** Each resolves, at the response's head, to a way of measuring its body. */
  const WAYS = {
    async 'request()'(client, _origin) {
      const { body } = await send(client, '/large');
      return async () => (await body.text()).length;
    },
    async 'a composed dispatcher'(client, origin) {
      return WAYS['request()'](canCompose ? client.compose(passOn) : client, origin);
    },
    async 'fetch()'(dispatcher, origin) {
      const response = await fetch(`${origin}/large`, { dispatcher });
      return async () => (await response.text()).length;
    },
  };

  it.each(Object.keys(WAYS))('can have their bodies read afterwards, with %s', async (way) => {
    const [server, pool] = [await serve(), poolOf()];
    const lengths = await pool.use(server.origin, async (client) => {
      const begin = () => WAYS[way](client, server.origin);
      const measures = await Promise.all([begin(), begin(), begin()]);
      // This one finds the response before it paused already.
      await sleep(20);
      measures.push(await begin());
      return Promise.all(measures.reverse().map((measure) => measure()));
    });

    expect(lengths).toEqual([LARGE, LARGE, LARGE, LARGE]);
    expect(await get(pool, server)).toBe('ok');
    expect(server.accepted).toBe(1);
  });

  it('leave a response that blocks nobody to go at the pace of its reader', async () => {
    const [server, pool] = [await serve(), poolOf()];
    await pool.use(server.origin, async (client) => {
      const { body } = await send(client, '/large');
      await sleep(50);
      expect(body.readableLength).toBeLessThan(LARGE / 2);
    });
  });

  it('wait for a response of any size that is being read', async () => {
    const [server, pool] = [await serve(), poolOf()];
    let bytes = 0;
    const slow = new Writable({
      write(chunk, _encoding, done) {
        bytes += chunk.length;
        setImmediate(done);
      },
    });
    const [, text] = await pool.use(server.origin, (client) =>
      Promise.all([client.stream({ method: 'GET', path: '/huge' }, () => slow), read(client)]),
    );
    expect([bytes, text]).toEqual([HUGE, 'ok']);
  });

  it('fail behind an unread body that is too large to keep, which can still be read', async () => {
    const [server, pool] = [await serve(), poolOf({}, { bodyTimeout: '2s' })];
    await pool.use(server.origin, async (client) => {
      const { body } = await send(client, '/huge');
      await expect(send(client, '/')).rejects.toMatchObject({
        code: 'HTTP_QUEUE_TIMEOUT',
        message: expect.stringContaining('too large'),
      });
      expect((await body.arrayBuffer()).byteLength).toBe(HUGE);
      expect(await read(client)).toBe('ok');
    });
    expect(server.requests).toBe(2);
  });

  it.each(Object.keys(WAYS))('fail behind a response that never ends, with %s', async (way) => {
    const [server, pool] = [await serve(), poolOf({}, { queueTimeout: 30 })];
    await pool.use(server.origin, async (client) => {
      const { body } = await send(client, '/endless');
      const error = await WAYS[way](client, server.origin).catch((thrown) => thrown);
      expect((error.cause ?? error).code).toBe('HTTP_QUEUE_TIMEOUT');
      expect(body.destroyed).toBe(false);
    });
    expect(await get(pool, server)).toBe('ok');
    expect(server.requests).toBe(2);
  });
});

(canCompose ? describe : describe.skip)(
  'a dispatcher that is composed from a pooled client',
  () => {
    const adding = (text) => (dispatch) => (options, handler) =>
      dispatch(
        { ...options, headers: { 'x-added': (options.headers?.['x-added'] ?? '') + text } },
        handler,
      );

    it('runs its interceptors', async () => {
      const [server, pool] = [await serve(), poolOf()];
      await pool.use(server.origin, async (client) => {
        expect(await read(client.compose(adding('a')), '/echo')).toBe('a');
        const twice = client.compose([adding('a'), adding('b')]).compose(adding('c'));
        expect(await read(twice, '/echo')).toBe('cba');
        expect(await read(client, '/echo')).toBe('');
      });
    });

    it('cannot send on the connection once another borrower has it', async () => {
      const [server, pool] = [await serve(), poolOf()];
      const kept = await pool.use(server.origin, (client) => client.compose(adding('a')));
      await pool.use(server.origin, async () => {
        await expect(read(kept)).rejects.toMatchObject({ code: 'LEASE_ENDED' });
      });
      expect(server.requests).toBe(0);
    });
  },
);

describe('an HTTP pool over TLS', () => {
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -days 1';
  const names = '-subj /CN=test -addext subjectAltName=IP:127.0.0.1';
  const pem = execFileSync('openssl', `${request} ${names}`.split(' '), { stdio: 'pipe' });
  const serveBothVersions = () =>
    listen(
      http2.createSecureServer({ key: pem, cert: pem, allowHTTP1: true }, (req, res) =>
        res.end(req.httpVersion),
      ),
      'https',
    );

  it('trusts the given authority, and speaks HTTP/1.1 to a server that offers HTTP/2', async () => {
    const [server, pool] = [await serveBothVersions(), poolOf({}, { connect: { ca: pem } })];
    expect([await get(pool, server), await get(pool, server)]).toEqual(['1.1', '1.1']);
    expect(server.accepted).toBe(1);
  });

  it('fails the borrow when the certificate is not trusted', async () => {
    await expect(poolOf().borrow((await serveBothVersions()).origin)).rejects.toMatchObject({
      code: 'POOL_CREATE_FAILED',
      cause: { code: 'DEPTH_ZERO_SELF_SIGNED_CERT' },
    });
  });
});

describe("the HTTP factory's settings", () => {
  it('are read as environment variables spell them', async () => {
    const options = { headersTimeout: ' 50ms', bodyTimeout: '', strictContentLength: 'true' };
    await expect(get(poolOf({}, options), await serve(), '/hang')).rejects.toMatchObject({
      code: 'UND_ERR_HEADERS_TIMEOUT',
    });
  });

  it.each([
    [{ headerTimeout: 1 }, 'Did you mean headersTimeout?'],
    [{ bodyTimeout: 'soon' }, 'bodyTimeout is "soon"'],
    [{ maxTotal: 5 }, 'It belongs in config'],
    [{ connections: 5 }, 'Use maxTotalPerKey'],
    [{ allowH2: true }, 'shared and not lent'],
    ['https://user:hunter2@api.example.com', 'takes no URL'],
  ])('are refused at once if they are %j', (options: any, advice) => {
    expect(() => httpFactory(options)).toThrow(advice);
    expect(() => httpFactory(options)).not.toThrow('hunter2');
  });

  it('space out the connects to an origin that is down', () => {
    expect(poolOf().config.createBackoffMillis).toBe(1000);
  });
});
