import { once } from 'node:events';
import net from 'node:net';
import { PassThrough, Readable } from 'node:stream';
import { beforeEach, describe, expect, it } from '@jest/globals';
import { Controller, Get, Injectable, Res, Sse, StreamableFile } from '@nestjs/common';
import { InjectPooled, Pooled, UsePooled } from 'nestjs-pool';
import { concatMap, finalize, type Observable, Subject } from 'rxjs';
import { until } from '../support/until.js';
import { Connection, Gate, settle } from './fakes.js';
import { ADAPTERS, startApp } from './start-app.js';

let gate: Gate;
let events: Subject<string>;
let unread: Readable;
let sourceFailure: Error | undefined;
let cleanUpUsed: number[];

async function* chunks(db: Connection) {
  try {
    yield `first ${await db.query()};`;
    await gate.pass();
    if (sourceFailure) throw sourceFailure;
    yield `second ${await db.query()};`;
  } finally {
    cleanUpUsed.push(await db.query());
  }
}

@Injectable()
class Exporter {
  constructor(@InjectPooled('db') private readonly db: Connection) {}

  @UsePooled('db')
  async export() {
    return Readable.from(chunks(this.db));
  }
}

@Controller()
class Routes {
  constructor(
    @InjectPooled('db') private readonly db: Connection,
    private readonly exporter: Exporter,
  ) {}

  @Get('file')
  @UsePooled('db')
  async file() {
    return new StreamableFile(Readable.from(chunks(this.db)));
  }

  @Get('open-file')
  @UsePooled('db')
  async openFile() {
    const stream = new PassThrough();
    stream.write('begun');
    // As Nest 10 does by default, once the headers are out.
    return new StreamableFile(stream).setErrorHandler((_error, response) => response.end());
  }

  @Get('generator')
  @UsePooled('db')
  async *generator() {
    yield* chunks(this.db);
  }

  @Get('iterator')
  @UsePooled('db')
  iterator() {
    return chunks(this.db);
  }

  @Get('service-file')
  async serviceFile() {
    return new StreamableFile(await this.exporter.export());
  }

  @Get('unread')
  @UsePooled('db')
  async unread() {
    unread = await this.exporter.export();
    return 'changed my mind';
  }

  @Get('service-pipe')
  async servicePipe(@Res() response) {
    (await this.exporter.export()).pipe(response.raw ?? response);
  }

  @Sse('events')
  @UsePooled('db')
  events(@Pooled('db') db: Connection): Observable<{ data: string }> {
    return events.pipe(
      concatMap(async (name) => ({ data: `${name} ${await db.query()}` })),
      finalize(() => cleanUpUsed.push(this.db.id)),
    );
  }

  @Sse('events-after-setup')
  @UsePooled('db')
  async eventsAfterSetup() {
    await gate.pass();
    cleanUpUsed.push(await this.db.query());
    return events;
  }

  @Get('reply')
  @UsePooled('db')
  async reply(@Res() response) {
    void gate.pass().then(async () => response.send(`late ${await this.db.query()}`));
  }

  @Get('endless-reply')
  @UsePooled('db')
  async endlessReply(@Res() response) {
    (response.raw ?? response).write('begun');
    await gate.pass();
  }

  @Get('passthrough')
  @UsePooled('db')
  async passthrough(@Res({ passthrough: true }) _response) {
    return { toJSON: () => this.pool.stats().numActive };
  }

  @Get('slow')
  @UsePooled('db')
  async slow() {
    await gate.pass();
    return this.db.query();
  }

  pool;
}

describe.each(ADAPTERS)('a lease behind a stream on %s', (adapter) => {
  let app: Awaited<ReturnType<typeof startApp>>;
  const stats = (expected) => until(() => expect(app.db.stats()).toMatchObject(expected));
  const start = (setup = {}) =>
    startApp(adapter, { controllers: [Routes], providers: [Exporter], ...setup });

  beforeEach(async () => {
    gate = new Gate();
    events = new Subject();
    sourceFailure = undefined;
    cleanUpUsed = [];
    app = await start();
  });

  describe.each(['/file', '/generator', '/iterator', '/service-file'])('from %s', (path) => {
    const begin = async () => {
      const request = app.open(path);
      await until(() => expect([request.reply.text, gate.arrivals]).toEqual(['first 1;', 1]));
      expect(app.db.stats().numActive).toBe(1);
      return request;
    };

    it('lasts until the source is read to its end', async () => {
      const request = await begin();
      gate.open();
      expect(await request.done).toMatchObject({ text: 'first 1;second 1;', complete: true });
      await stats({ numIdle: 1, returnedCount: 1 });
    });

    it('lasts until the source has closed, when the client leaves', async () => {
      (await begin()).disconnect();
      await settle();
      expect(app.db.stats().numActive).toBe(1);
      gate.open();
      await stats({ numIdle: 1, returnedCount: 1 });
      expect(cleanUpUsed).toEqual([1]);
    });

    it.each(['its object dies', 'the app closes'])(
      'does not let the download pass for complete when %s',
      async (cause) => {
        const request = await begin();
        if (cause === 'its object dies') app.factory.made[0].die();
        else void app.close();
        await stats({ numActive: 0 });
        gate.open();
        expect(await request.done).toMatchObject({ text: 'first 1;', complete: false });
      },
    );

    it('ends once when the source fails', async () => {
      const request = await begin();
      sourceFailure = new Error('disk');
      gate.open();
      expect((await request.done).text).toBe('first 1;');
      await stats({ numIdle: 1, returnedCount: 1 });
    });
  });

  it.each(['/file', '/generator', '/iterator', '/events'])(
    'ends the response of %s when the object dies',
    async (path) => {
      const request = app.open(path);
      await stats({ numActive: 1 });
      await settle();
      app.factory.made[0].die();
      await request.done;
      expect(request.reply.text).not.toContain('second');
      expect(app.db.stats()).toMatchObject({ numActive: 0, destroyedCount: 1 });
    },
  );

  it('does not let a download pass for complete when its stream stops at once', async () => {
    const request = app.open('/open-file');
    await until(() => expect(request.reply.text).toBe('begun'));
    app.factory.made[0].die();
    expect(await request.done).toMatchObject({ status: 200, complete: false });
  });

  it('ends with the request if the handler leaves a stream unread', async () => {
    expect((await app.get('/unread')).status).toBe(200);
    await stats({ numIdle: 1 });
    expect(unread.destroyed).toBe(true);
  });

  it('ends when the client leaves a stream that was piped by hand', async () => {
    const request = app.open('/service-pipe');
    await until(() => expect(gate.arrivals).toBe(1));
    request.disconnect();
    gate.open();
    await stats({ numIdle: 1 });
  });

  it('is never taken for a HEAD of a generator, which does not start', async () => {
    expect((await app.get('/generator', { method: 'HEAD' })).status).toBe(200);
    await settle();
    expect([app.db.stats().borrowedCount, gate.arrivals]).toEqual([0, 0]);
  });

  it.each(['/file', '/iterator', '/service-file'])('is not leaked by HEAD %s', async (path) => {
    gate.open();
    expect((await app.get(path, { method: 'HEAD' })).status).toBe(200);
    await stats({ borrowedCount: 1, returnedCount: 1, numActive: 0, numIdle: 1 });
  });

  it('is not leaked by pipelined requests whose connection drops', async () => {
    const socket = net.connect(Number(new URL(app.url).port), '127.0.0.1');
    await once(socket, 'connect');
    socket.write('GET /reply HTTP/1.1\r\nHost: x\r\n\r\n'.repeat(15));
    await stats({ numActive: 1, numWaiters: 14 });
    socket.destroy();
    await stats({ numActive: 0, numWaiters: 0 });
  });

  it.each(['completes', 'is left'])(
    'lasts until an event stream that %s is torn down',
    async (end) => {
      const request = app.open('/events');
      await stats({ numActive: 1 });
      await settle();
      events.next('hello');
      if (end === 'completes') {
        events.complete();
        expect((await request.done).text).toContain('data: hello 1');
      } else {
        await until(() => expect(request.reply.text).toContain('hello'));
        request.disconnect();
      }
      await stats({ numIdle: 1, returnedCount: 1 });
      expect(cleanUpUsed).toEqual([1]);
    },
  );

  it('outlasts a client that leaves an event stream during its set-up', async () => {
    const request = app.open('/events-after-setup');
    await until(() => expect(gate.arrivals).toBe(1));
    request.disconnect();
    await request.done;
    await settle();
    expect(app.db.stats().numActive).toBe(1);
    gate.open();
    await stats({ numIdle: 1, returnedCount: 1 });
    expect(cleanUpUsed).toEqual([1]);
  });

  it.each(['/events', '/generator', '/iterator'])(
    'is not waited for once %s is left',
    async (path) => {
      const lease = await app.db.borrow();
      const request = app.open(path);
      await stats({ numWaiters: 1 });
      request.disconnect();
      await stats({ numWaiters: 0 });
      await lease.release();
      expect(app.db.stats()).toMatchObject({ numIdle: 1, borrowedCount: 1 });
      expect(app.logs).toEqual([]);
    },
  );

  it('lasts until a manual reply is sent', async () => {
    const request = app.open('/reply');
    await until(() => expect(gate.arrivals).toBe(1));
    await settle();
    expect(app.db.stats().numActive).toBe(1);
    gate.open();
    expect((await request.done).text).toBe('late 1');
    await stats({ numIdle: 1, returnedCount: 1 });
  });

  it('is not held for a slow client of an ordinary reply', async () => {
    app.app.get(Routes).pool = app.db;
    expect((await app.get('/passthrough')).text).toBe('0');
  });

  it.each(['/events', '/file', '/generator', '/reply', '/endless-reply'])(
    'does not let %s keep the app from closing',
    async (path) => {
      const request = app.open(path, { headers: { connection: 'keep-alive' } });
      await stats({ numActive: 1 });
      await app.close();
      await request.done;
      expect(app.factory.made[0].destroyedFor).toBe('closed');
      expect(app.logs.join()).toContain(`revoked a lease at shutdown: held by "GET ${path}"`);
    },
  );

  it('leaves an ordinary request to finish while it revokes streams', async () => {
    app = await start({ db: { config: { maxTotal: 2 } } });
    const stream = app.open('/events');
    const ordinary = app.open('/slow');
    await stats({ numActive: 2 });
    const closed = app.close();
    await stream.done;
    gate.open();
    expect(await ordinary.done).toMatchObject({ status: 200, complete: true });
    await closed;
  });
});
