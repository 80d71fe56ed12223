import { once } from 'node:events';
import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { Controller, Get, Injectable, Res } from '@nestjs/common';
import { Pooled, Transactional, UsePooled } from 'nestjs-pool';
import { firstValueFrom, from, interval, lastValueFrom, NEVER, range, take } from 'rxjs';
import { fakeDialect } from '../../lib/sql/fake-dialect.js';
import { ADAPTERS, startApp } from './start-app.js';

const sleep = (millis) => new Promise((resolve) => setTimeout(resolve, millis));
const never = () => new Promise(() => {});
const advance = (millis) => jest.advanceTimersByTimeAsync(millis);
const ROLLED_BACK = ['START TRANSACTION', 'INSERT', 'ROLLBACK'];

async function* ticks() {
  for (;;) yield await sleep(1000);
}

@Injectable()
class Feed {
  @Transactional('db')
  async open(source: () => any, @Pooled('db') db?: any) {
    await db.query('INSERT');
    return source();
  }

  @Transactional('db', { maxWaitMillis: '2m' })
  async openLong(source: () => any, @Pooled('db') db?: any) {
    await db.query('INSERT');
    return source();
  }
}

@Controller()
class Routes {
  onStart: (response) => void = () => {};

  constructor(private readonly feed: Feed) {}

  @Get('own')
  @Transactional('db')
  async *own(@Res({ passthrough: true }) response, @Pooled('db') db) {
    await db.query('INSERT');
    this.onStart(response);
    yield await never();
  }

  @Get('service')
  @UsePooled('db')
  service(@Res({ passthrough: true }) response) {
    return this.feed.open(() => (this.onStart(response), NEVER));
  }
}

async function start(adapter: (typeof ADAPTERS)[number] = 'Express') {
  const sent: string[] = [];
  const create = () => ({
    query: async (sql: string) => void sent.push(sql),
    getTransactionStatus: () => 'I',
  });
  const factory = { create, destroy() {}, dialect: fakeDialect };
  const started = await startApp(adapter, {
    controllers: [Routes],
    providers: [Feed],
    db: { factory, config: { maxTotal: 1, maxWaitMillis: 500 } },
  });
  jest.useFakeTimers({ doNotFake: ['nextTick', 'queueMicrotask', 'setImmediate'] });
  return { ...started, sent, feed: started.app.get(Feed) };
}

describe('an observable or a generator under @Transactional', () => {
  afterEach(() => void jest.useRealTimers());

  it.each([
    ['observable', () => interval(1000)],
    ['generator', ticks],
  ])('is rolled back 30 s after its first value if it is an endless %s', async (_kind, source) => {
    const { feed, sent, db } = await start();
    const opening = feed.open(source).catch((error) => error);
    await advance(30_900);
    expect(sent).not.toContain('ROLLBACK');
    await advance(200);
    expect(await opening).toMatchObject({
      code: 'TRANSACTION_ABORTED',
      message: expect.stringContaining('had not ended 30000 ms after its first value'),
    });
    expect([sent, db.holders()]).toEqual([ROLLED_BACK, []]);
  });

  it('fails the transaction that it joined, whose call wants only two values', async () => {
    const { feed, pools, sent, db } = await start();
    const two = async () => lastValueFrom(from(await feed.open(ticks)).pipe(take(2)));
    const outcome = pools.transaction('db', two).catch((error) => error.code);
    await advance(31_100);
    expect([await outcome, sent, db.holders()]).toEqual(['TRANSACTION_ABORTED', ROLLED_BACK, []]);
  });

  it("has the call's maxWaitMillis if that is longer, and leaves no timer", async () => {
    const { feed, sent } = await start();
    const opening = feed.openLong(() => interval(1000).pipe(take(100)));
    await advance(100_100);
    expect(await firstValueFrom(await opening)).toBe(0);
    expect([sent.at(-1), jest.getTimerCount()]).toEqual(['COMMIT', 0]);
  });

  it('has no time limit before its first value', async () => {
    const { feed, sent } = await start();
    const opening = feed.open(() => from(sleep(300_000)));
    await advance(300_100);
    await opening;
    expect(sent.at(-1)).toBe('COMMIT');
  });

  it('is rolled back if it gives values without ever waiting', async () => {
    const { feed, sent } = await start();
    await expect(feed.open(() => range(0, Infinity))).rejects.toThrow('more than 1000000 values');
    expect(sent).toEqual(ROLLED_BACK);
  });

  describe.each(ADAPTERS)('that is silent when its client leaves, on %s', (adapter) => {
    it.each([
      ['/own', 500],
      ['/service', 30_000],
    ])('is rolled back on %s after %i ms', async (path, millis) => {
      const { app, open, sent, db } = await start(adapter);
      const started = new Promise<any>((resolve) => {
        app.get(Routes).onStart = (response) => resolve(response.raw ?? response);
      });
      const { disconnect } = open(path);
      const response = await started;
      disconnect();
      await once(response, 'close');
      await advance(millis - 1);
      expect(sent).not.toContain('ROLLBACK');
      await advance(2);
      expect([sent, db.holders()]).toEqual([ROLLED_BACK, []]);
    });
  });
});
