import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Injectable } from '@nestjs/common';
import { PoolModule, PoolService, UsePooled } from 'nestjs-pool';
import { until } from '../support/until.js';
import { ConnectionFactory, Gate, settle } from './fakes.js';
import { ADAPTERS, boot, moduleOf, startApp, startContext } from './start-app.js';

describe('shutdown', () => {
  it.each(['before', 'after'])(
    'serves every hook of a global module that is imported %s the pools',
    async (order) => {
      const served: string[] = [];

      @Injectable()
      class Worker {
        @UsePooled()
        async work(hook: string) {
          served.push(hook);
        }

        onModuleDestroy = () => this.work('destroy');
        beforeApplicationShutdown = () => this.work('before');
        onApplicationShutdown = () => this.work('shutdown');
      }

      const factory = new ConnectionFactory();
      const imports = [
        { module: moduleOf({ providers: [Worker] }), global: true },
        PoolModule.forRoot({ pools: [{ factory }] }),
      ];
      const { close } = await boot(
        moduleOf({ imports: order === 'before' ? imports : imports.reverse() }),
      );
      await close();
      expect(served).toEqual(['destroy', 'before', 'shutdown']);
      expect(factory.made).toMatchObject([{ destroyedFor: 'closed' }]);
    },
  );

  it('waits for work that holds a lease', async () => {
    const { pools, close, factory, logs } = await startContext({ shutdownTimeoutMillis: 60_000 });
    const gate = new Gate();
    const work = pools.run('db', (db) => gate.pass().then(() => db.query()));
    const closed = close();
    await settle();
    expect(factory.made[0].destroyedFor).toBeUndefined();
    gate.open();
    await closed;
    expect([await work, factory.made[0].destroyedFor, logs]).toEqual([1, 'closed', []]);
  });

  it('revokes, logs and destroys what is left at the time limit', async () => {
    const { db, close, factory, logs } = await startContext({ shutdownTimeoutMillis: 1 });
    const lease = await db.borrow({ holder: 'the night job' });
    await close();
    expect([lease.signal.aborted, factory.made[0].destroyedFor]).toEqual([true, 'closed']);
    expect(logs).toEqual([expect.stringContaining('"the night job"')]);
  });

  it.each(ADAPTERS)('serves a request on %s that borrows after it has begun', async (adapter) => {
    const gate = new Gate();

    @Controller()
    class Routes {
      constructor(private readonly pools: PoolService) {}

      @Get()
      async late() {
        await gate.pass();
        return this.pools.run('db', (db) => db.query());
      }

      beforeApplicationShutdown() {
        setImmediate(gate.open);
      }
    }

    const app = await startApp(adapter, { controllers: [Routes] });
    const request = app.open('/');
    await until(() => expect(gate.arrivals).toBe(1));
    await app.close();
    expect(await request.done).toMatchObject({ status: 200, text: '1' });
  });
});

describe.each(ADAPTERS)('a kept-alive connection at shutdown on %s', (adapter) => {
  const LARGE = 20_000_000;

  async function start() {
    const gate = new Gate();

    @Controller()
    class Routes {
      @Get()
      async small() {
        await gate.pass();
        return 'done';
      }

      @Get('large')
      async large() {
        await gate.pass();
        return 'x'.repeat(LARGE);
      }
    }

    const app = await startApp(adapter, { controllers: [Routes] });
    const server = app.app.getHttpServer();
    // Longer than the test may take, as it is behind a load balancer.
    server.keepAliveTimeout = 600_000;
    const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
    const send = async (path: string) =>
      (await once(http.get(app.url + path, { agent }), 'response'))[0];

    /** Resolves to a response whose request was running as the server began to close. */
    async function closeDuring(path: string) {
      const response = send(path);
      await until(() => expect(gate.arrivals).toBe(1));
      void app.close();
      await until(() => expect(server.listening).toBe(false));
      gate.open();
      return response;
    }
    return { ...app, server, send, closeDuring };
  }

  it('is closed once its request is answered', async () => {
    const { closeDuring, close } = await start();
    expect(String(await buffer(await closeDuring('/')))).toBe('done');
    await close();
  });

  it('is closed although its client keeps it busy', async () => {
    const { closeDuring, send, close } = await start();
    await buffer(await closeDuring('/'));
    await expect(async () => {
      for (;;) await buffer(await send('/'));
    }).rejects.toMatchObject({ code: expect.stringMatching(/ECONNREFUSED|ECONNRESET/) });
    await close();
  });

  it('is left to deliver a reply to a slow reader', async () => {
    const { closeDuring, close } = await start();
    const response = await closeDuring('/large');
    await sleep(300);
    expect((await buffer(response)).length).toBe(LARGE);
    await close();
  });

  it('is closed if it has never sent a request', async () => {
    const { server, close } = await start();
    const socket = net.connect(server.address().port, '127.0.0.1').resume();
    await once(server, 'connection');
    await close();
    await until(() => expect(socket.destroyed).toBe(true));
  });
});
