import { describe, expect, it } from '@jest/globals';
import { applyDecorators, Controller, Get, HttpCode, Param, UseGuards } from '@nestjs/common';
import { UsePipes } from '@nestjs/common';
import { Pooled, PooledInterceptor, UsePooled } from 'nestjs-pool';
import { Connection, ConnectionFactory } from './fakes.js';
import { ADAPTERS, startApp } from './start-app.js';

const deny = { canActivate: () => false };
const cache = () => [{ name: 'cache', factory: new ConnectionFactory() }];

/** Wraps as a tracing or caching library would. */
const Wrapped = () => (_target, _name, descriptor) => {
  const original = descriptor.value;
  descriptor.value = function (...args) {
    return original.apply(this, args);
  };
  for (const key of Reflect.getOwnMetadataKeys(original)) {
    Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, original), descriptor.value);
  }
};

function recordHolders(pool) {
  const holders: string[] = [];
  pool.on('borrow', ({ holder, key }) => holders.push(key ? `${holder} ${key}` : holder));
  return holders;
}

describe.each(ADAPTERS)('@UsePooled on %s', (adapter) => {
  it('keeps what other decorators set, above it or below', async () => {
    @Controller()
    class Routes {
      @UsePooled('db')
      @Get('above')
      @HttpCode(202)
      async above() {}

      @UsePooled('db')
      @UseGuards(deny)
      @Get('guarded')
      async guarded() {}

      @applyDecorators(Get('composed'), UsePooled('db'))
      async composed() {}

      @Get('wrapped')
      @UsePooled('cache')
      @Wrapped()
      @UsePooled('db')
      async wrapped() {}

      @Get('piped/:id')
      @UsePipes({ transform: () => 'altered' })
      @UsePooled('db')
      async piped(@Param('id') id: string, @Pooled('db') db: Connection) {
        return [id, await db.query()];
      }
    }
    const app = await startApp(adapter, { controllers: [Routes], pools: cache() });
    const holders = recordHolders(app.db);
    const statuses = [];
    for (const path of ['above', 'guarded', 'composed', 'wrapped']) {
      statuses.push((await app.get(`/${path}`)).status);
    }
    expect(statuses).toEqual([202, 403, 200, 200]);
    expect(holders).toEqual(['GET /above', 'GET /composed', 'GET /wrapped']);
    expect((await app.get('/piped/1')).text).toBe('["altered",1]');
    const wrapped = Reflect.get(Routes.prototype, 'wrapped');
    expect(Reflect.getMetadata('__interceptors__', wrapped)).toEqual([PooledInterceptor]);
  });

  it('covers the inherited routes of a class, but not its helpers or the other heirs', async () => {
    class Base {
      @Get('inherited')
      inherited() {
        return 'plain value';
      }

      @Get('own-key')
      @UsePooled('db', { key: 'method' })
      async ownKey() {}
    }

    @Controller('pooled')
    @UsePooled('db', { key: 'class' })
    class Heir extends Base {
      helper() {
        return 'synchronous';
      }
    }

    @Controller('plain')
    class OtherHeir extends Base {}

    const controllers = [Heir, OtherHeir];
    const app = await startApp(adapter, { controllers, db: { keyed: true, config: {} } });
    const holders = recordHolders(app.db);
    expect((await app.get('/pooled/inherited')).text).toBe('plain value');
    await app.get('/pooled/own-key');
    await app.get('/plain/inherited');
    expect(holders).toEqual(['GET /pooled/inherited class', 'GET /pooled/own-key method']);
    expect(app.app.get(Heir).helper()).toBe('synchronous');
  });

  it('covers the routes that an heir adds to a decorated base class', async () => {
    @UsePooled('db')
    class Base {}

    @Controller()
    class Heir extends Base {
      @Get()
      added(@Pooled('db') db: Connection) {
        return db.query();
      }
    }

    for (const _app of ['first', 'second']) {
      const app = await startApp(adapter, { controllers: [Heir] });
      const holders = recordHolders(app.db);
      expect((await app.get('/')).text).toBe('1');
      expect(holders).toEqual(['GET /']);
    }
  });

  it('names the route after a service that borrows for it', async () => {
    @Controller()
    class Routes {
      @Get()
      @UsePooled('cache')
      route() {
        return this.load();
      }

      @UsePooled('db')
      async load() {}
    }
    const app = await startApp(adapter, { controllers: [Routes], pools: cache() });
    const holders = recordHolders(app.db);
    await app.get('/');
    expect(holders).toEqual(['Routes.load (GET /)']);
  });
});
