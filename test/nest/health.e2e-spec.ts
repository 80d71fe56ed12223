import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import { HealthCheck, HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { PoolHealthIndicator } from 'nestjs-pool';
import { ConnectionFactory } from './fakes.js';
import { ADAPTERS, startApp, startContext } from './start-app.js';

class CheckedFactory extends ConnectionFactory {
  validations = 0;
  hangs = false;
  deadKey?: string;

  override create(context) {
    if (context.key && context.key === this.deadKey) throw new Error('no such tenant');
    return super.create(context);
  }

  validate() {
    this.validations++;
    return this.hangs ? new Promise<boolean>(() => {}) : !this.failure;
  }
}

async function start(db = {}, pools = []) {
  jest.useFakeTimers({ doNotFake: ['nextTick', 'queueMicrotask'] });
  const factory = new CheckedFactory();
  const context = await startContext({ db: { factory, config: { maxTotal: 2 }, ...db }, pools });
  const health = context.app.get(PoolHealthIndicator);
  const check = async (options?) => {
    const result = health.check('db', options);
    await Promise.race([result, jest.advanceTimersByTimeAsync(1000)]);
    return (await result).db;
  };
  return { ...context, factory, health, check };
}

describe('PoolHealthIndicator', () => {
  afterEach(() => void jest.useRealTimers());

  it('makes an object if it has none, validates it later, and borrows nothing', async () => {
    const { check, db, factory } = await start();
    const up = { status: 'up', saturated: false, numActive: 0, numIdle: 1, numWaiters: 0 };
    expect([await check(), await check()]).toEqual([up, up]);
    expect(factory.validations).toBe(2);
    expect(db.stats()).toMatchObject({ createdCount: 1, borrowedCount: 0 });
  });

  it('is down in an outage, with a code and no host, and up again after it', async () => {
    const { check, factory } = await start();
    await check();
    factory.failure = new Error('connect ECONNREFUSED db.internal');
    const down = await check();
    expect(down).toMatchObject({ status: 'down', code: 'POOL_CREATE_FAILED' });
    expect(JSON.stringify(down)).not.toContain('db.internal');
    factory.failure = undefined;
    expect((await check()).status).toBe('up');
  });

  it('answers in time while probes hang, runs one at a time, and recovers', async () => {
    const { check, factory } = await start();
    await check();
    factory.hangs = true;
    for (let polls = 0; polls < 10; polls++) expect((await check()).status).toBe('down');
    expect(factory.validations).toBeLessThanOrEqual(4);
    factory.hangs = false;
    await jest.advanceTimersByTimeAsync(5000);
    expect((await check()).status).toBe('up');
    expect(factory.made[0].destroyedFor).toBe('invalid');
  });

  it('is up while busy, and down once nothing has come back for a whole wait', async () => {
    const { check, db } = await start({ config: { maxTotal: 1, maxWaitMillis: '10s' } });
    await db.borrow();
    db.borrow({ maxWaitMillis: -1 }).catch(() => {});
    expect(await check()).toMatchObject({ status: 'up', saturated: true, numWaiters: 1 });
    await jest.advanceTimersByTimeAsync(10_000);
    expect(await check()).toMatchObject({ status: 'down', code: 'POOL_EXHAUSTED' });
  });

  it('probes a keyed pool only for the key that it is given', async () => {
    const { check, factory } = await start({ keyed: true });
    factory.deadKey = 'gone';
    expect((await check({ key: 'gone' })).status).toBe('down');
    expect((await check()).status).toBe('up');
    expect(factory.made).toEqual([]);
    expect(await check({ key: 'a' })).toMatchObject({ status: 'up', numIdle: 1 });
  });

  it('checks every pool when given no name', async () => {
    const { health, db } = await start({}, [{ name: 'cache', factory: new ConnectionFactory() }]);
    await db.close();
    expect(await health.check()).toMatchObject({
      db: { status: 'down', code: 'POOL_CLOSED' },
      cache: { status: 'up' },
    });
  });

  it('refuses an unknown pool or option', async () => {
    const { health } = await start();
    await expect(health.check('dv')).rejects.toMatchObject({ code: 'POOL_NOT_FOUND' });
    await expect(health.check('db', { timeout: 5 })).rejects.toThrow(/timeoutMillis/);
  });
});

describe.each(ADAPTERS)('a Terminus check on %s', (adapter) => {
  @Controller('health')
  class HealthController {
    constructor(
      private readonly health: HealthCheckService,
      private readonly pools: PoolHealthIndicator,
    ) {}

    @Get()
    @HealthCheck()
    check() {
      return this.health.check([() => this.pools.check()]);
    }
  }

  it('answers 503 while the pool is down, and 200 once it is up', async () => {
    const app = await startApp(adapter, {
      imports: [TerminusModule],
      controllers: [HealthController],
    });
    app.factory.failure = new Error('refused');
    const down = await app.get('/health');
    expect(down.status).toBe(503);
    expect(JSON.parse(down.text).error.db).toMatchObject({ code: 'POOL_CREATE_FAILED' });
    app.factory.failure = undefined;
    const up = await app.get('/health');
    expect(up.status).toBe(200);
    expect(JSON.parse(up.text).info.db).toMatchObject({ status: 'up', numIdle: 1 });
  });
});
