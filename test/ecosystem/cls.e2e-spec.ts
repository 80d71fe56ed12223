import { describe, expect, it, jest } from '@jest/globals';
import { applyDecorators, Controller, Get, Inject, Injectable } from '@nestjs/common';
import { Pooled, UsePooled } from 'nestjs-pool';
import { Connection, Gate } from '../nest/fakes.js';
import { ADAPTERS, startApp, startContext } from '../nest/start-app.js';
import { until } from '../support/until.js';
import { Repository } from './repository.js';

// nestjs-cls require()s Nest, an ES module, which jest cannot do before Node 24. It gets the real one.
for (const name of [
  '@nestjs/common',
  '@nestjs/core',
  '@nestjs/core/errors/exceptions/unknown-dependencies.exception',
  '@nestjs/core/injector/injector',
]) {
  const loaded = await import(name);
  jest.doMock(name, () => loaded);
}
const { ClsModule, ClsService, ClsServiceManager, UseCls } = await import('nestjs-cls');

@Controller()
class Routes {
  constructor(
    @Inject(ClsService) private readonly cls,
    private readonly repository: Repository,
    private readonly gate: Gate,
  ) {}

  @Get()
  @UsePooled('db')
  async whoAmI() {
    await this.gate.pass();
    await this.repository.findInCallersLease();
    return this.cls.get('user');
  }
}

const fromRequest = (cls, request) => cls.set('user', request.headers.user);
const fromContext = (cls, context) => fromRequest(cls, context.switchToHttp().getRequest());

describe.each(ADAPTERS)('beside nestjs-cls on %s', (adapter) => {
  describe.each([
    ['middleware', fromRequest],
    ['guard', fromContext],
    ['interceptor', fromContext],
  ])('mounted as %s', (mount, setup) => {
    const start = (db = {}) =>
      startApp(adapter, {
        imports: [ClsModule.forRoot({ [mount]: { mount: true, setup } })],
        controllers: [Routes],
        providers: [Repository, Gate],
        db,
      });

    it('a request that waited resumes in its own context, not that of the last holder', async () => {
      const { app, get, db } = await start();
      const users = ['ann', 'bob', 'cy'];
      const replies = Promise.all(users.map((user) => get('/', { headers: { user } })));
      await until(() => expect(db.stats()).toMatchObject({ numActive: 1, numWaiters: 2 }));

      app.get(Gate).open();
      expect((await replies).map(({ text }) => text)).toEqual(users);
    });

    it('the factory runs outside the context of the request that needed the object', async () => {
      const seen: unknown[] = [];
      const look = () => void seen.push(ClsServiceManager.getClsService().get('user'));
      const create = () => {
        look();
        return new Connection(1);
      };
      const { app, get } = await start({ factory: { create, activate: look, passivate: look } });
      app.get(Gate).open();

      expect((await get('/', { headers: { user: 'ann' } })).text).toBe('ann');
      expect(seen).toEqual([undefined, undefined, undefined]);
    });
  });
});

describe('a method with @UseCls', () => {
  const useCls = () => UseCls<[string]>({ setup: (cls, user) => cls.set('user', user) });

  it.each([
    ['above', () => [useCls(), UsePooled('db')]],
    ['below', () => [UsePooled('db'), useCls()]],
  ])('and @UsePooled %s it has both its context and its lease', async (_, decorators) => {
    @Injectable()
    class Job {
      constructor(@Inject(ClsService) private readonly cls) {}

      @applyDecorators(...(decorators() as any[]))
      async run(_user: string, @Pooled('db') db?: Connection) {
        return `${await db!.query()} ${this.cls.get('user')}`;
      }
    }
    const { app, db } = await startContext({ imports: [ClsModule.forRoot()], providers: [Job] });
    const job = app.get(Job);

    expect(await Promise.all([job.run('ann'), job.run('bob')])).toEqual(['1 ann', '1 bob']);
    expect(db.stats()).toMatchObject({ borrowedCount: 2, numActive: 0 });
  });
});
