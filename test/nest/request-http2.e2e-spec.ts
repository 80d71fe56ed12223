import { once } from 'node:events';
import http2 from 'node:http2';
import { PassThrough } from 'node:stream';
import { text } from 'node:stream/consumers';
import { afterEach, beforeEach, describe, expect, it } from '@jest/globals';
import { Controller, Get, Res, StreamableFile } from '@nestjs/common';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { PoolService, UsePooled } from 'nestjs-pool';
import { until } from '../support/until.js';
import { Gate, settle } from './fakes.js';
import { startApp } from './start-app.js';

let gate: Gate;
let signal: AbortSignal;

@Controller()
@UsePooled('db')
class Routes {
  constructor(private readonly pools: PoolService) {}

  @Get('slow')
  async slow() {
    signal = this.pools.signal('db');
    await gate.pass();
    return 'done';
  }

  @Get('endless')
  async endless() {
    const stream = new PassThrough();
    stream.write('begun');
    return new StreamableFile(stream);
  }

  @Get('reply')
  async reply(@Res() _response) {}
}

describe('a request over HTTP/2', () => {
  let app: Awaited<ReturnType<typeof startApp>>;
  let session: http2.ClientHttp2Session;
  const stats = (expected) => until(() => expect(app.db.stats()).toMatchObject(expected));
  const send = (path: string, method = 'GET') =>
    session.request({ ':path': path, ':method': method }).on('error', () => {});

  beforeEach(async () => {
    gate = new Gate();
    app = await startApp(new FastifyAdapter({ http2: true }), { controllers: [Routes] });
    session = http2.connect(app.url).on('error', () => {});
  });
  afterEach(() => gate.open());

  describe.each([
    ['cancels it', (request) => request.close(http2.constants.NGHTTP2_CANCEL)],
    ['closes it with no error code', (request) => request.close()],
    ['drops the connection', () => session.destroy()],
  ])('whose client %s', (_, leave) => {
    it.each(['GET', 'HEAD'])('aborts the signal of a %s', async (method) => {
      const request = send('/slow', method);
      await until(() => expect(gate.arrivals).toBe(1));
      expect(signal.aborted).toBe(false);
      leave(request);
      await until(() => expect(signal.aborted).toBe(true));
    });

    it('leaves the queue', async () => {
      await app.db.borrow();
      const request = send('/slow');
      await stats({ numWaiters: 1 });
      leave(request);
      await stats({ numWaiters: 0, borrowedCount: 1, timedOutCount: 0 });
    });

    it.each(['/endless', '/reply'])('returns the lease of %s', async (path) => {
      const request = send(path).resume();
      await stats({ numActive: 1 });
      leave(request);
      await stats({ numIdle: 1, returnedCount: 1 });
    });
  });

  it.each(['GET', 'HEAD'])('does not abort the signal of a %s that is answered', async (method) => {
    gate.open();
    await once(send('/slow', method).resume(), 'close');
    await settle();
    expect(signal.aborted).toBe(false);
  });

  it('is finished at shutdown, and an endless one beside it is cut', async () => {
    const answer = text(send('/slow'));
    await until(() => expect(gate.arrivals).toBe(1));
    send('/endless').resume();
    await until(() => expect(app.db.stats().numActive + app.db.stats().numWaiters).toBe(2));
    const closed = app.close();
    await until(() => expect(app.app.getHttpServer().listening).toBe(false));
    gate.open();
    expect(await answer).toBe('done');
    await closed;
  });
});
