import { setTimeout as sleep } from 'node:timers/promises';
import { beforeEach, describe, expect, it } from '@jest/globals';
import {
  BadRequestException,
  Body,
  Controller,
  Get,
  Param,
  ParseIntPipe,
  Post,
  Query,
  RequestTimeoutException,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import { InjectPooled, Pooled, PoolService, UsePooled } from 'nestjs-pool';
import { defer, type Observable, of, retry, Subject, takeUntil, throwIfEmpty } from 'rxjs';
import { until } from '../support/until.js';
import { Connection, Gate, settle } from './fakes.js';
import { ADAPTERS, startApp } from './start-app.js';

let gate: Gate;
let attempts: number[];
let signal: AbortSignal;

/** What `timeout()` does, at the moment that the test chooses. */
const timeUp = new Subject<void>();
const timeout = {
  intercept: (_context, next) =>
    next.handle().pipe(
      takeUntil(timeUp),
      throwIfEmpty(() => new RequestTimeoutException()),
    ),
};
const retryOnce = { intercept: (_context, next) => next.handle().pipe(retry(1)) };
const cacheHit = { intercept: () => of('cached') };
const slowPipe = { transform: (value) => gate.pass().then(() => value) };

/** Interceptors run in the order they were added, and decorators apply from the bottom up. */
@Controller()
class Routes {
  constructor(
    @InjectPooled('db') private readonly db: Connection,
    private readonly pools: PoolService,
  ) {}

  @Get('orders/:id')
  @UsePooled('db')
  async find(@Pooled('db') db: Connection, @Param('id', ParseIntPipe) id: number) {
    if (id < 0) throw new BadRequestException();
    return { id, connection: await db.query() };
  }

  @Get('slow')
  @UsePooled('db')
  slow() {
    return this.work();
  }

  @Post('slow')
  @UsePooled('db')
  upload(@Body() _body) {
    return this.work();
  }

  @Get('abortable')
  @UsePooled('db')
  async abortable() {
    await sleep(60_000, undefined, { signal: this.pools.signal('db') });
  }

  @Get('outer-timeout')
  @UsePooled('db')
  @UseInterceptors(timeout)
  outerTimeout() {
    return this.work();
  }

  @Get('inner-timeout')
  @UseInterceptors(timeout)
  @UsePooled('db')
  innerTimeout() {
    return this.work();
  }

  @Get('slow-pipe')
  @UsePooled('db')
  @UseInterceptors(timeout)
  slowPipe(@Query('q', slowPipe) _q: string) {
    return this.work();
  }

  @Get('slow-guard')
  @UsePooled('db')
  @UseGuards({ canActivate: () => gate.pass().then(() => true) })
  slowGuard() {
    return this.work();
  }

  @Get('observable')
  @UsePooled('db')
  observable(): Observable<number> {
    return defer(() => this.db.query('', gate.pass()));
  }

  @Get('outer-retry')
  @UsePooled('db')
  @UseInterceptors(retryOnce)
  outerRetry() {
    return this.failOnce();
  }

  @Get('inner-retry')
  @UseInterceptors(retryOnce)
  @UsePooled('db')
  innerRetry() {
    return this.failOnce();
  }

  @Get('retry-and-timeout')
  @UsePooled('db')
  @UseInterceptors(retryOnce, timeout)
  retryAndTimeout() {
    return this.work();
  }

  @Get('denied')
  @UsePooled('db')
  @UseGuards({ canActivate: () => false })
  denied() {
    return this.work();
  }

  @Get('outer-cache')
  @UsePooled('db')
  @UseInterceptors(cacheHit)
  outerCache() {
    return this.work();
  }

  @Get('inner-cache')
  @UseInterceptors(cacheHit)
  @UsePooled('db')
  innerCache() {
    return this.work();
  }

  private async work() {
    signal = this.pools.signal('db');
    await gate.pass();
    const id = await this.db.query();
    attempts.push(id);
    return id;
  }

  private async failOnce() {
    attempts.push(await this.db.query());
    if (attempts.length === 1) throw new Error('first attempt');
    return 'second attempt';
  }
}

describe.each(ADAPTERS)('a lease in a request on %s', (adapter) => {
  let app: Awaited<ReturnType<typeof startApp>>;
  const stats = (expected) => until(() => expect(app.db.stats()).toMatchObject(expected));
  const arrivals = (count) => until(() => expect(gate.arrivals).toBe(count));
  const noConnections = () =>
    until(async () => {
      const server = app.app.getHttpServer();
      expect(await new Promise((resolve) => server.getConnections((_, n) => resolve(n)))).toBe(0);
    });

  beforeEach(async () => {
    gate = new Gate();
    attempts = [];
    app = await startApp(adapter, { controllers: [Routes] });
  });

  it('is back in the pool by the time the handler has answered', async () => {
    expect((await app.get('/orders/7')).text).toBe('{"id":7,"connection":1}');
    expect(app.db.stats()).toMatchObject({ numActive: 0, numIdle: 1, returnedCount: 1 });
  });

  it('goes back when the handler throws', async () => {
    expect((await app.get('/orders/-1')).status).toBe(400);
    expect(app.db.stats()).toMatchObject({ numIdle: 1, returnedCount: 1 });
  });

  it('serves many requests from one object, one at a time', async () => {
    const replies = await Promise.all(
      Array.from({ length: 30 }, (_, n) => app.get(`/orders/${n}`)),
    );
    expect(replies.map(({ text }) => JSON.parse(text).id)).toEqual([...Array(30).keys()]);
    expect(app.db.stats()).toMatchObject({ createdCount: 1, borrowedCount: 30, numActive: 0 });
  });

  it('is named after the route, not the URL', async () => {
    const holders: string[] = [];
    app.db.on('borrow', ({ holder }) => holders.push(holder));
    await app.get('/orders/7?token=secret');
    expect(holders).toEqual(['GET /orders/:id']);
  });

  it.each([
    ['a pipe refuses the input', '/orders/x', 400],
    ['a guard denies', '/denied', 403],
    ['an outer cache answers', '/outer-cache', 200],
    ['an inner cache answers', '/inner-cache', 200],
  ])('is never taken when %s', async (_case, path, status) => {
    expect((await app.get(path)).status).toBe(status);
    expect(app.db.stats()).toMatchObject({ createdCount: 0, borrowedCount: 0 });
  });

  it('outlasts a client that leaves while the handler runs', async () => {
    const request = app.open('/slow');
    await arrivals(1);
    request.disconnect();
    await until(() => expect(signal.aborted).toBe(true));
    expect(app.db.stats().numActive).toBe(1);
    gate.open();
    await stats({ numIdle: 1, returnedCount: 1 });
    expect(attempts).toEqual([1]);
    expect(app.logs).toEqual([]);
  });

  it('goes back at once, with nothing logged, if the handler heeds its signal', async () => {
    const request = app.open('/abortable');
    await stats({ numActive: 1 });
    request.disconnect();
    await stats({ numIdle: 1 });
    expect(app.logs).toEqual([]);
  });

  it('does not abort its signal on a healthy POST', async () => {
    const headers = { 'content-type': 'application/json' };
    const request = app.open('/slow', { method: 'POST', headers, body: '{}' });
    await arrivals(1);
    await settle();
    gate.open();
    expect((await request.done).status).toBe(201);
    await noConnections();
    expect(signal.aborted).toBe(false);
  });

  it('is not leaked by ten clients that leave', async () => {
    const requests = Array.from({ length: 10 }, () => app.open('/slow'));
    await stats({ numActive: 1, numWaiters: 9 });
    for (const request of requests) request.disconnect();
    await stats({ numWaiters: 0 });
    gate.open();
    expect((await app.get('/orders/1')).status).toBe(200);
    expect(app.db.stats()).toMatchObject({ borrowedCount: 2, returnedCount: 2 });
  });

  it.each(['/slow', '/observable'])(
    'is not waited for, and %s never runs, once a queued client has left',
    async (path) => {
      const lease = await app.db.borrow();
      const request = app.open(path);
      await stats({ numWaiters: 1 });
      request.disconnect();
      await stats({ numWaiters: 0 });
      await lease.release();
      await settle();
      expect(gate.arrivals).toBe(0);
      expect(app.db.stats()).toMatchObject({ numIdle: 1, borrowedCount: 1 });
      expect(app.logs).toEqual([]);
    },
  );

  it('is never taken for a client that left during a guard', async () => {
    const request = app.open('/slow-guard');
    await arrivals(1);
    request.disconnect();
    await noConnections();
    gate.open();
    await settle();
    expect(app.db.stats()).toMatchObject({ createdCount: 0, numWaiters: 0 });
  });

  it('outlasts a disconnect for as long as a query inside an observable runs', async () => {
    const request = app.open('/observable');
    await arrivals(1);
    request.disconnect();
    await noConnections();
    expect(app.db.stats().numActive).toBe(1);
    gate.open();
    await stats({ numIdle: 1 });
  });

  describe.each(['/outer-timeout', '/inner-timeout'])('under %s', (path) => {
    it('is kept from the next request until the handler has finished', async () => {
      const request = app.open(path);
      await arrivals(1);
      timeUp.next();
      expect((await request.done).status).toBe(408);
      expect(signal.aborted).toBe(true);
      const next = app.open('/orders/1');
      await stats({ numActive: 1, numWaiters: 1 });
      gate.open();
      expect((await next.done).status).toBe(200);
      expect(attempts).toEqual([1]);
    });

    it('is no longer waited for', async () => {
      const lease = await app.db.borrow();
      const request = app.open(path);
      await stats({ numWaiters: 1 });
      timeUp.next();
      expect(app.db.stats().numWaiters).toBe(0);
      expect((await request.done).status).toBe(408);
      await lease.release();
      expect(gate.arrivals).toBe(0);
    });
  });

  it('is never taken after a timeout during a slow pipe', async () => {
    const request = app.open('/slow-pipe');
    await arrivals(1);
    timeUp.next();
    expect((await request.done).status).toBe(408);
    gate.open();
    await settle();
    expect(gate.arrivals).toBe(1);
    expect(app.db.stats()).toMatchObject({ createdCount: 0, numWaiters: 0 });
  });

  it.each(['/outer-retry', '/inner-retry'])('is taken for each attempt of %s', async (path) => {
    expect((await app.get(path)).text).toBe('second attempt');
    expect(app.db.stats()).toMatchObject({ borrowedCount: 2, returnedCount: 2 });
  });

  it('is not shared by attempts that overlap', async () => {
    const request = app.open('/retry-and-timeout');
    await arrivals(1);
    timeUp.next();
    await stats({ numActive: 1, numWaiters: 1 });
    gate.open();
    expect((await request.done).status).toBe(200);
    expect(app.db.stats()).toMatchObject({ borrowedCount: 2, returnedCount: 2 });
  });
});
