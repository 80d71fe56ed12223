import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Injectable, Scope } from '@nestjs/common';
import { InjectPooled, Pooled, UsePooled } from 'nestjs-pool';
import { Connection, Gate } from '../nest/fakes.js';
import { ADAPTERS, startApp, startContext } from '../nest/start-app.js';
import { until } from '../support/until.js';
import { Repository } from './repository.js';

describe.each([
  ['request-scoped', Scope.REQUEST],
  ['transient', Scope.TRANSIENT],
])('a %s provider', (_, scope) => {
  @Injectable({ scope })
  class Service {
    constructor(
      @InjectPooled('db') private readonly db: Connection,
      private readonly repository: Repository,
      private readonly gate: Gate,
    ) {}

    @UsePooled('db')
    async find() {
      await this.gate.pass();
      return [this.db.id, await this.repository.find()];
    }
  }

  @Controller('plain')
  class Plain {
    constructor(private readonly service: Service) {}

    @Get()
    find() {
      return this.service.find();
    }
  }

  @Controller('pooled')
  @UsePooled('db')
  class Pooling {
    constructor(private readonly service: Service) {}

    @Get()
    async find(@Pooled('db') db: Connection) {
      return [db.id, ...(await this.service.find())];
    }
  }

  const providers = [Service, Repository, Gate];

  describe.each(ADAPTERS)('on %s', (adapter) => {
    it.each([
      ['borrows for itself', '/plain', ['[1,1]', '[2,2]']],
      ["joins its controller's lease", '/pooled', ['[1,1,1]', '[2,2,2]']],
    ])('%s, apart from a concurrent request', async (_, path, expected) => {
      const setup = { controllers: [Plain, Pooling], providers, db: { config: { maxTotal: 2 } } };
      const { app, get, db } = await startApp(adapter, setup);
      const replies = Promise.all([get(path), get(path)]);
      await until(() => expect(app.get(Gate).arrivals).toBe(2));

      app.get(Gate).open();
      expect((await replies).map(({ text }) => text).sort()).toEqual(expected);
      expect(db.stats()).toMatchObject({ borrowedCount: 2, numActive: 0 });
    });
  });

  it('borrows when it is resolved by hand', async () => {
    const { app, db } = await startContext({ providers });
    app.get(Gate).open();
    expect(await (await app.resolve(Service)).find()).toEqual([1, 1]);
    expect(db.stats()).toMatchObject({ borrowedCount: 1, numActive: 0 });
  });

  it('stops start-up if it names a pool that is not registered', async () => {
    @Injectable({ scope })
    class Mistyped {
      @UsePooled('bd')
      async find() {}
    }
    await expect(startContext({ providers: [Mistyped] })).rejects.toMatchObject({
      code: 'POOL_NOT_FOUND',
      message: expect.stringContaining('Mistyped.find()'),
    });
  });
});
