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
