import { describe, expect, it } from '@jest/globals';
import { Catch, Controller, Get, Injectable, UseFilters, UseGuards } from '@nestjs/common';
import { Param } from '@nestjs/common';
import { InjectPooled, UsePooled } from 'nestjs-pool';
import { Connection } from './fakes.js';
import { ADAPTERS, startApp } from './start-app.js';

@Injectable()
class Repository {
  constructor(@InjectPooled('db') readonly db: Connection) {}

  @UsePooled('db')
  find() {
    return this.db.query();
  }
}

@Injectable()
class OwnLease {
  constructor(@InjectPooled('db') private readonly db: Connection) {}

  @UsePooled('db')
  async canActivate() {
    return (await this.db.query('guard')) > 0;
  }

  @UsePooled('db')
  async transform() {
    return this.db.query('pipe');
  }
}

@Injectable()
@Catch()
class NoLease {
  constructor(@InjectPooled('db') private readonly db: Connection) {}

  canActivate() {
    return this.db.id > 0;
  }

  catch(_error, host) {
    try {
      void this.db.query();
    } catch (error) {
      host.getArgByIndex(1).send(error.code);
    }
  }
}

@Controller()
class Routes {
  constructor(private readonly repository: Repository) {}

  @Get('direct')
  @UsePooled('db')
  direct() {
    return this.repository.find();
  }

  @Get('nested')
  nested() {
    return this.repository.find();
  }

  @Get('generator')
  @UsePooled('db')
  async *generator() {
    yield 'x';
  }

  @Get('guarded/:id')
  @UseGuards(OwnLease)
  @UsePooled('db')
  guarded(@Param('id', OwnLease) _id: number) {
    return this.repository.db.query('handler');
  }

  @Get('unscoped-guard')
  @UseGuards(NoLease)
  @UsePooled('db')
  async unscopedGuard() {}

  @Get('unscoped-filter')
  @UseFilters(NoLease)
  @UsePooled('db')
  async unscopedFilter() {
    throw new Error('fails');
  }
}

describe.each(ADAPTERS)('pool errors on %s', (adapter) => {
  const start = (config = {}) =>
    startApp(adapter, {
      controllers: [Routes],
      providers: [Repository],
      db: { config: { maxTotal: 1, ...config } },
    });
  const hold = (app) => app.db.borrow({ holder: 'the night job' });

  describe.each([
    ['POOL_TIMEOUT', { maxWaitMillis: 1 }, hold, 'the night job'],
    ['POOL_EXHAUSTED', { blockWhenExhausted: false }, hold, 'the night job'],
    ['POOL_QUEUE_FULL', { maxWaiters: 0 }, hold, 'the night job'],
    [
      'POOL_CREATE_FAILED',
      {},
      (app) => (app.factory.failure = new Error('db.internal')),
      'db.internal',
    ],
    ['POOL_CLOSED', {}, (app) => app.db.close(), 'is closed'],
  ])('%s', (code, config, cause, detail) => {
    it.each(['/direct', '/nested', '/generator', '/guarded/1'])(
      'answers %s with 503 and the code, and logs the rest',
      async (path) => {
        const app = await start(config);
        await cause(app);
        const reply = await app.get(path);
        expect(reply).toMatchObject({ status: 503, headers: { 'retry-after': '1' } });
        expect(JSON.parse(reply.text)).toEqual({ statusCode: 503, message: code, code });
        expect(app.logs.filter((line) => line.startsWith(code))).toEqual([
          expect.stringContaining(detail),
        ]);
      },
    );
  });

  it('does not flood the log in an outage, or log a password', async () => {
    const app = await start();
    app.factory.failure = new Error('cannot reach postgres://app:hunter2@db/orders');
    for (let sent = 0; sent < 100; sent++) expect((await app.get('/direct')).status).toBe(503);
    expect(app.logs).toHaveLength(20);
    expect(app.logs.join()).not.toContain('hunter2');
  });

  it('gives a guard and a pipe with their own decorator a lease each', async () => {
    const app = await start();
    expect((await app.get('/guarded/1')).status).toBe(200);
    expect(app.factory.made[0].queries).toEqual(['guard', 'pipe', 'handler']);
    expect(app.db.stats()).toMatchObject({ borrowedCount: 3, numActive: 0 });
  });

  it('tells a guard or a filter without one that it has no lease', async () => {
    const app = await start();
    expect((await app.get('/unscoped-guard')).status).toBe(500);
    expect(app.logs).toEqual([expect.stringContaining('Put @UsePooled() on this method')]);
    expect((await app.get('/unscoped-filter')).text).toBe('NO_POOL_SCOPE');
  });
});
