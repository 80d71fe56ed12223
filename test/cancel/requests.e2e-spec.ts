import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Injectable, Post, Res, Sse, UseInterceptors } from '@nestjs/common';
import { RequestTimeoutException } from '@nestjs/common';
import { Cancellable, PoolService } from 'nestjs-pool';
import { concat, defer, of, throwError, timeout } from 'rxjs';
import { Gate, settle } from '../nest/fakes.js';
import { ADAPTERS, startApp } from '../nest/start-app.js';
import { until } from '../support/until.js';

const givingUp = (answer) => ({
  intercept: (_, next) => next.handle().pipe(timeout({ first: 20, with: answer })),
});
const with408 = givingUp(() => throwError(() => new RequestTimeoutException()));
const withFallback = givingUp(() => of('fallback'));

@Injectable()
class Reports {
  readonly signals: AbortSignal[] = [];
  readonly gate = new Gate();

  constructor(private readonly pools: PoolService) {}

  watch() {
    this.signals.push(this.pools.signal('db'));
    return this.signals.at(-1)!;
  }

  hang() {
    return sleep(60_000, undefined, { signal: this.watch() });
  }

  @Cancellable()
  async build() {
    await this.hang();
  }
}

@Controller()
@Cancellable()
class Routes {
  constructor(private readonly reports: Reports) {}

  @Get('promise')
  promise() {
    return this.reports.hang();
  }

  @Get('observable')
  observable() {
    return defer(() => this.reports.hang());
  }

  @Sse('events')
  events() {
    return concat(of({ data: 1 }), this.observable());
  }

  @Get('own-reply')
  ownReply(@Res() _response) {
    this.reports.watch();
  }

  @Get('408')
  @UseInterceptors(with408)
  timedOut() {
    return this.reports.hang();
  }

  @Get('408-observable')
  @UseInterceptors(with408)
  timedOutObservable() {
    return this.observable();
  }

  @Get('408-inner')
  @UseInterceptors(with408)
  @Cancellable()
  async timedOutInside() {
    await this.reports.hang();
  }

  @Get('fallback')
  @UseInterceptors(withFallback)
  @Cancellable()
  async fallback() {
    await this.reports.hang();
  }

  @Get('limited')
  @Cancellable({ timeoutMillis: 20 })
  async limited() {
    await this.reports.hang();
  }

  @Post('healthy')
  async healthy() {
    this.reports.watch();
    await sleep(20);
    return 'done';
  }

  @Get('accepted')
  async accepted(@Res() response) {
    response.status(202).send('accepted');
    this.reports.watch();
    await this.reports.gate.pass();
  }
}

@Controller()
class PlainRoutes {
  constructor(private readonly reports: Reports) {}

  @Get('provider')
  provider() {
    return this.reports.build();
  }
}

describe.each(ADAPTERS)('a cancellable route on %s', (adapter) => {
  async function start() {
    const started = await startApp(adapter, {
      controllers: [Routes, PlainRoutes],
      providers: [Reports],
    });
    const causes: string[] = [];
    started.db.on('cancel', ({ cause }) => causes.push(cause));
    return { ...started, causes, reports: started.app.get(Reports) };
  }

  it.each(['promise', 'observable', 'events', 'own-reply', 'provider'])(
    'is cancelled when the client leaves /%s, and logs nothing',
    async (path) => {
      const { open, reports, causes, logs } = await start();
      const request = open(`/${path}`);
      await until(() => expect(reports.signals).toHaveLength(1));
      request.disconnect();
      await until(() => expect(causes).toEqual(['client']));
      await settle();
      expect(logs).toEqual([]);
    },
  );

  it.each([
    ['408', 408],
    ['408-observable', 408],
    ['408-inner', 408],
    ['fallback', 200],
  ])('is cancelled when the interceptor of /%s gives up', async (path, status) => {
    const { get, causes, logs } = await start();
    expect((await get(`/${path}`)).status).toBe(status);
    await until(() => expect(causes).toEqual(['interceptor']));
    expect(logs).toEqual([]);
  });

  it('answers 503 when its time has passed, and logs why', async () => {
    const { get, causes, logs } = await start();
    const { status, text } = await get('/limited');
    expect([status, JSON.parse(text).code, causes]).toEqual([503, 'CALL_CANCELLED', ['timeout']]);
    expect(logs).toEqual([expect.stringContaining('"GET /limited" was cancelled')]);
  });

  it('is not cancelled by a request that ends well, even if it works on after its reply', async () => {
    const { get, reports, causes } = await start();
    const post = { method: 'POST', body: '{}', headers: { 'content-type': 'application/json' } };
    expect((await get('/healthy', post)).text).toBe('done');
    expect((await get('/accepted')).status).toBe(202);
    await sleep(20);
    reports.gate.open();
    expect([reports.signals.map(({ aborted }) => aborted), causes]).toEqual([[false, false], []]);
  });
});
