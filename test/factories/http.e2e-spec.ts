import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { inspect } from 'node:util';
import { afterEach, describe, expect, it } from '@jest/globals';
import { GenericKeyedObjectPool } from 'nestjs-pool/core';
import { httpFactory } from 'nestjs-pool/http';
import { buildConnector, fetch } from 'undici';
import { TcpProxy } from '../support/tcp-proxy.js';
import { until } from '../support/until.js';

const routes = {
  '/': (res) => res.end('ok'),
  '/empty': (res) => res.writeHead(204).end(),
  '/close': (res) => res.setHeader('connection', 'close').end('bye'),
  '/brief': (res) => res.setHeader('keep-alive', 'timeout=1').end('brief'),
  '/endless': (res) => res.write('more to come'),
  '/hang': () => {},
  '/break': (res) => res.destroy(),
};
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
  listen(http.createServer({ keepAliveTimeout: 60_000 }, (req, res) => routes[req.url!](res)));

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
