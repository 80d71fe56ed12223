import { Readable } from 'node:stream';
import { beforeEach, describe, expect, it } from '@jest/globals';
import { Controller, Get, Injectable, Param, Req, Res, Sse, StreamableFile } from '@nestjs/common';
import { Pooled, PoolService, UsePooled } from 'nestjs-pool';
import { from, map, type Observable } from 'rxjs';
import { until } from '../support/until.js';
import { Gate, settle } from './fakes.js';
import { ADAPTERS, startApp } from './start-app.js';

let gate: Gate;
let fails: boolean;
let watched: Map<string, WeakRef<object>>;

function watch<T extends object>(name: string, value: T) {
  watched.set(name, new WeakRef(value));
  return value;
}

async function pause() {
  await gate.pass();
  if (fails) throw new Error('the source failed');
}

async function* chunks() {
  yield Buffer.from('first');
  await pause();
  yield Buffer.from('second');
}

const events = () => from(chunks()).pipe(map((chunk) => ({ data: String(chunk) })));

/** What a method can return, each with the way to read it. */
const RESULTS = {
  value: [() => pause().then(() => ({})), () => {}],
  stream: [() => Readable.from(chunks()), drain],
  'web-stream': [() => ReadableStream.from(chunks()), drain],
  response: [() => new Response(ReadableStream.from(chunks())), (result) => result.text()],
  iterator: [chunks, drain],
  iterable: [() => ({ [Symbol.asyncIterator]: chunks }), drain],
  observable: [events, (result) => result.forEach(() => {})],
};

async function drain(source) {
  for await (const _chunk of source);
}

@Injectable()
class Source {
  @UsePooled('db')
  async make(kind: string, @Pooled('db') db?: object) {
    watch('handle', db!);
    return watch('result', await RESULTS[kind][0]());
  }
}

@Controller()
class Routes {
  constructor(
    private readonly source: Source,
    private readonly pools: PoolService,
  ) {}

  @Get('value')
  @UsePooled('db')
  async value(@Pooled('db') db: object) {
    watch('handle', db);
    watch('signal', this.pools.signal('db')).addEventListener('abort', () => {});
    await pause();
    return watch('result', {});
  }

  @Get('file')
  @UsePooled('db')
  async file() {
    return new StreamableFile(watch('result', Readable.from(chunks())));
  }

  @Get('service-file')
  @UsePooled('db')
  async serviceFile() {
    return new StreamableFile(await this.source.make('stream'));
  }

  @Get('plain-route-file')
  async plainRouteFile() {
    return new StreamableFile(await this.source.make('stream'));
  }

  @Get('generator')
  @UsePooled('db')
  async *generator() {
    yield* watch('result', chunks());
  }

  @Get('iterator')
  @UsePooled('db')
  iterator() {
    return watch('result', chunks());
  }

  @Get('observable')
  @UsePooled('db')
  observable(): Observable<unknown> {
    return watch('result', events());
  }

  @Sse('events')
  @UsePooled('db')
  async events() {
    return watch('result', events());
  }

  @Get('piped')
  @UsePooled('db')
  async piped(@Res() response) {
    const stream = await this.source.make('stream');
    stream.on('error', () => (response.raw ?? response).destroy()).pipe(response.raw ?? response);
  }

  @Get('reply')
  @UsePooled('db')
  async reply(@Res() response) {
    void pause()
      .catch(() => {})
      .then(() => response.send('late'));
  }

  /** Apps keep all sorts of things on the request, which leads from the call back to its result. */
  @Get('read/:kind')
  @UsePooled('db')
  async read(@Param('kind') kind: string, @Req() request) {
    request.result = await this.source.make(kind);
    await RESULTS[kind][1](request.result);
  }

  @Get('unread/:kind')
  @UsePooled('db')
  async unread(@Param('kind') kind: string, @Req() request) {
    request.result = await this.source.make(kind);
    await pause();
  }
}

const PATHS = [
  ...['value', 'file', 'service-file', 'plain-route-file', 'generator', 'iterator'],
  ...['observable', 'events', 'piped', 'reply'],
  ...Object.keys(RESULTS).flatMap((kind) => [`read/${kind}`, `unread/${kind}`]),
].map((path) => `/${path}`);

describe.each(ADAPTERS)('on %s, nothing stays in memory of a request', (adapter) => {
  let app: Awaited<ReturnType<typeof startApp>>;
  let retained: Map<string, WeakRef<object>>;
  const stats = (expected) => until(() => expect(app.db.stats()).toMatchObject(expected));

  beforeEach(async () => {
    retained = new Map();
    app = await startApp(adapter, { controllers: [Routes], providers: [Source] });
    app.app.getHttpServer().prependListener('request', (request, response) => {
      watch('request', request);
      watch('response', response);
    });
    // Node and the frameworks start timers and fill caches in the context of their first request.
    await send('/file', ENDINGS['that is answered']);
    retained.clear();
  });

  async function begin(path: string) {
    const request = app.open(path);
    await until(() => expect(gate.arrivals).toBe(1));
    return request;
  }

  async function whileFull(work: () => Promise<unknown>) {
    const lease = await app.db.borrow();
    await work();
    await lease.release();
  }

  const ENDINGS = {
    async 'that is answered'(path) {
      gate.open();
      expect(await app.get(path)).toMatchObject({ status: 200, complete: true });
    },
    async 'that fails'(path) {
      const request = await begin(path);
      fails = true;
      gate.open();
      await request.done;
    },
    async 'whose client leaves'(path) {
      (await begin(path)).disconnect();
      await until(() => expect((watched.get('response')!.deref() as any).destroyed).toBe(true));
    },
    async 'whose object dies'(path) {
      const request = await begin(path);
      app.factory.made.at(-1)!.die!();
      await settle();
      gate.open();
      await request.done;
    },
    async 'for the head alone'(path) {
      gate.open();
      await app.get(path, { method: 'HEAD' });
    },
    'whose client leaves the queue': (path) =>
      whileFull(async () => {
        const request = app.open(path);
        await stats({ numWaiters: 1 });
        request.disconnect();
        await request.done;
      }),
  };

  async function send(path: string, end: (path: string) => Promise<unknown>) {
    [gate, fails, watched] = [new Gate(), false, new Map()];
    await end(path);
    gate.open();
    await stats({ numActive: 0, numWaiters: 0 });
    expect([...watched.keys()]).toEqual(expect.arrayContaining(['request', 'response']));
    for (const [name, reference] of watched) retained.set(`the ${name} of ${path}`, reference);
  }

  async function expectCollected() {
    // A promise remembers the context that it was awaited in.
    gate = new Gate();
    await until(async () => {
      await settle();
      globalThis.gc!();
      expect([...retained].filter(([, each]) => each.deref()).map(([name]) => name)).toEqual([]);
    }, 10_000);
  }

  it.each(Object.keys(ENDINGS))('%s', async (ending) => {
    for (const path of PATHS) await send(path, ENDINGS[ending]);
    await expectCollected();
  });

  it('that is refused', async () => {
    const db = { config: { maxTotal: 1, maxWaitMillis: 1 } };
    app = await startApp(adapter, { controllers: [Routes], providers: [Source], db });
    app.app.getHttpServer().prependListener('request', (request, response) => {
      watch('request', request);
      watch('response', response);
    });
    const refuse = (path) => whileFull(() => app.get(path));
    for (const path of PATHS) await send(path, refuse);
    expect(app.db.stats().timedOutCount).toBe(PATHS.length);
    await expectCollected();
  });
});
