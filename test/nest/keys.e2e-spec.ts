import { describe, expect, it, jest } from '@jest/globals';
import { Controller, Get, Injectable, UseGuards } from '@nestjs/common';
import { InjectPooled, UsePooled } from 'nestjs-pool';
import { Connection, ConnectionFactory, settle } from './fakes.js';
import { ADAPTERS, startApp, startContext } from './start-app.js';

const keyed = { keyed: true, config: { maxTotal: 2, maxTotalPerKey: 1 } };

@Injectable()
class Tenants {
  constructor(@InjectPooled('db') readonly db: Connection) {}

  @UsePooled('db', { key: ({ args }) => args[0] })
  async within(_tenant: unknown, work: () => unknown = () => this.current()) {
    return work();
  }

  @UsePooled('db')
  async current() {
    await settle();
    return this.db.key;
  }
}

async function start(pools = []) {
  const context = await startContext({ providers: [Tenants], db: keyed, pools });
  return { ...context, tenants: context.app.get(Tenants) };
}

describe('keys', () => {
  it('are inherited from the innermost call, and another key gets its own lease', async () => {
    const { tenants, db } = await start();
    const seen = await tenants.within('a', async () => [
      await tenants.within('b', async () => [await tenants.current(), await tenants.within('a')]),
      await tenants.current(),
    ]);
    expect(seen).toEqual([['b', 'a'], 'a']);
    expect(db.stats()).toMatchObject({ borrowedCount: 2, numActive: 0 });
  });

  it('are not inherited from another pool', async () => {
    const { tenants, pools } = await start([
      { name: 'http', keyed: true, factory: new ConnectionFactory() },
    ]);
    const call = pools.run('http', () => tenants.current(), { key: 'http://127.0.0.1' });
    await expect(call).rejects.toMatchObject({ code: 'POOL_KEY_REQUIRED' });
  });

  it.each([[undefined], [null], [''], [7], [['a']]])(
    "refuses %j and does not fall back on the caller's",
    async (key) => {
      const { tenants, pools } = await start();
      const block = tenants.within('a', () => pools.run('db', () => {}, { key: key as string }));
      await expect(block).rejects.toMatchObject({ code: 'POOL_KEY_REQUIRED' });
      const call = tenants.within('a', () => tenants.within(key));
      await expect(call).rejects.toMatchObject({ code: 'POOL_KEY_REQUIRED' });
    },
  );

  it('fail at once when the callers hold the whole pool', async () => {
    const { tenants } = await start();
    const call = tenants.within('a', () => tenants.within('b', () => tenants.within('c')));
    await expect(call).rejects.toMatchObject({ code: 'POOL_EXHAUSTED' });
  });

  it.each(ADAPTERS)('come from the request once, after its guards, on %s', async (adapter) => {
    const key = jest.fn(({ context }) => context.switchToHttp().getRequest().tenant);
    const authenticate = {
      canActivate(context) {
        const request = context.switchToHttp().getRequest();
        return !!(request.tenant = request.headers['x-tenant']);
      },
    };

    @Controller()
    @UsePooled('db', { key })
    class Routes {
      constructor(private readonly tenants: Tenants) {}

      @Get()
      @UseGuards(authenticate)
      whose() {
        return this.tenants.current();
      }
    }

    const app = await startApp(adapter, { controllers: [Routes], providers: [Tenants], db: keyed });
    const names = Array.from({ length: 40 }, (_, n) => ['a', 'b', '__proto__', 'd'][n % 4]);
    const replies = await Promise.all(
      names.map((name) => app.get('/', { headers: { 'x-tenant': name } })),
    );
    expect(replies.map(({ text }) => text)).toEqual(names);
    expect(key).toHaveBeenCalledTimes(40);
  });
});
