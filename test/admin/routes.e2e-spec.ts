import { readdirSync, readFileSync } from 'node:fs';
import http from 'node:http';
import { describe, expect, it } from '@jest/globals';
import { Inject, Injectable, SetMetadata, UseGuards, ValidationPipe } from '@nestjs/common';
import { Reflector } from '@nestjs/core';
import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { PoolAdminModule } from 'nestjs-pool/admin';
import { map } from 'rxjs';
import { PAGE_FILES } from '../../lib/admin/http/page-files.js';
import { ConnectionFactory, Gate } from '../nest/fakes.js';
import { ADAPTERS, moduleOf } from '../nest/start-app.js';
import { until } from '../support/until.js';
import { fakeBudget } from './fake-budget.js';
import { PAGE, startAdmin } from './start-admin.js';

const ASSETS = [...PAGE_FILES.keys()].filter((name) => name !== 'index.html');
const Roles = Reflector.createDecorator<string[]>();
const methodOnly = (_target: object, _name: string, descriptor: any) => descriptor.value;

it('embeds lib/admin/page as it is now. If not, run scripts/embed-admin-page.mjs', () => {
  const folder = new URL('../../lib/admin/page/', import.meta.url);
  const files = readdirSync(folder).filter((name) => !name.startsWith('.'));

  expect(Object.fromEntries(PAGE_FILES)).toEqual(
    Object.fromEntries(files.map((name) => [name, readFileSync(new URL(name, folder), 'utf8')])),
  );
});

it.each<[any, string]>([
  [undefined, 'needs guards'],
  [{ path: 'pools' }, 'Give guards: [] if it is meant to be open'],
  [{ path: 'pools', guards: null }, 'needs guards'],
  [{ path: 'pools', guards: [undefined] }, 'circular import'],
  [{ path: 'pools', guards: [() => true] }, 'guard classes or instances'],
  [{ path: 'pools', guard: [] }, 'is not an option'],
  [{ guards: [] }, 'needs a path'],
  [{ path: 'pools/*', guards: [] }, 'a fixed path'],
  [{ path: 'pools', guards: [], allowChanges: 'maybe' }, 'true or false'],
  [{ path: 'pools', guards: [], decorators: Roles(['admin']) }, 'an array of class decorators'],
  [{ path: 'pools', guards: [], decorators: ['admin'] }, 'an array of class decorators'],
  [{ path: 'pools', guards: [], decorators: [undefined] }, 'circular import'],
  [{ path: 'pools', guards: [], decorators: [Roles] }, 'decorators[0] returned another function'],
  [{ path: 'pools', guards: [], decorators: [Gate] }, 'must be a class decorator'],
  [{ path: 'pools', guards: [], decorators: [methodOnly] }, 'must be a class decorator'],
  [{ path: 'pools', guards: [], decorator: [] }, 'decorators'],
])('refuses the options %j', (options, reason) => {
  expect(() => PoolAdminModule.register(options)).toThrow(reason);
});

describe.each(ADAPTERS)('the admin routes on %s', (adapter) => {
  it('serve the page and its assets under the prefix, past global pipes and interceptors', async () => {
    const { get, url, state } = await startAdmin(adapter, {}, (app) => {
      app.useGlobalPipes(new ValidationPipe({ transformerPackage: {} as never }));
      app.useGlobalInterceptors({
        intercept: (_, next) => next.handle().pipe(map((data) => ({ data }))),
      });
    });

    for (const path of adapter === 'Express' ? [PAGE, `${PAGE}/`, `${PAGE}?a=/b`] : [PAGE]) {
      const { text, headers } = await get(path);
      expect(headers['content-type']).toBe('text/html; charset=utf-8');
      const script = new URL(/src="(.+?)"/.exec(text)![1], url + path);
      expect(script.pathname).toBe(`${PAGE}/assets/main.js`);
    }
    for (const name of ASSETS) {
      expect(await get(`${PAGE}/assets/${name}`)).toMatchObject({ text: PAGE_FILES.get(name) });
    }
    for (const name of ['nothing.js', 'constructor', '..%2Findex.js']) {
      expect((await get(`${PAGE}/assets/${name}`)).status).toBe(404);
    }
    expect((await state()).pools).toMatchObject([{ name: 'db', limits: { maxTotal: 1 } }]);
  });

  it('are all behind every guard, be it a class with dependencies or an instance', async () => {
    const headerOf = (context: any, name: string) =>
      context.switchToHttp().getRequest().headers[name];
    @Injectable()
    class RoleGuard {
      constructor(@Inject('ROLE') private readonly role: string) {}
      canActivate(context: any) {
        return headerOf(context, 'role') === this.role;
      }
    }
    const roles = moduleOf({
      providers: [{ provide: 'ROLE', useValue: 'ops' }],
      exports: ['ROLE'],
    });
    const guards = [RoleGuard, { canActivate: (context: any) => !!headerOf(context, 'vpn') }];
    const { get, url } = await startAdmin(adapter, { admin: { guards, imports: [roles] } });
    const statuses = (headers: object) =>
      Promise.all(
        ['', '/state', '/changes', ...ASSETS.map((name) => `/assets/${name}`)].map(async (path) => {
          const method = path === '/changes' ? 'POST' : 'GET';
          return (await get(PAGE + path, { method, headers: { origin: url, ...headers } })).status;
        }),
      );

    expect(new Set(await statuses({ role: 'ops' }))).toEqual(new Set([403]));
    expect(new Set(await statuses({ vpn: '1' }))).toEqual(new Set([403]));
    expect(await statuses({ role: 'ops', vpn: '1' })).toEqual([
      200,
      200,
      409,
      ...ASSETS.map(() => 200),
    ]);
  });

  it.each<[string, (reflector: Reflector, context: any) => string[]]>([
    ['the handler', (reflector, context) => reflector.get(Roles, context.getHandler())],
    ['the class', (reflector, context) => reflector.get(Roles, context.getClass())],
    [
      'both',
      (reflector, context) =>
        reflector.getAllAndOverride('roles', [context.getHandler(), context.getClass()]),
    ],
  ])('give their decorators to a roles guard that reads %s', async (_, rolesOf) => {
    @Injectable()
    class RolesGuard {
      constructor(@Inject(Reflector) private readonly reflector: Reflector) {}
      canActivate(context: any) {
        const { role } = context.switchToHttp().getRequest().headers;
        return rolesOf(this.reflector, context)?.includes(role) ?? true;
      }
    }
    const guards = [RolesGuard];
    const decorators = [Roles(['admin']), SetMetadata('roles', ['admin'])];
    const imports = [PoolAdminModule.register({ path: 'open', guards })];
    const { get, url } = await startAdmin(adapter, { admin: { guards, decorators }, imports });
    const statuses = (role: string) =>
      Promise.all(
        ['', '/state', '/assets/main.js', '/changes'].map(async (path) => {
          const method = path === '/changes' ? 'POST' : 'GET';
          return (await get(PAGE + path, { method, headers: { origin: url, role } })).status;
        }),
      );

    expect(await statuses('user')).toEqual([403, 403, 403, 403]);
    expect(await statuses('admin')).toEqual([200, 200, 200, 409]);
    expect((await get('/api/open/state')).status).toBe(200);
  });

  it("run a decorator's guard once, after their own, and take the class that a decorator returns", async () => {
    const calls: string[] = [];
    const guard = (name: string) => ({
      canActivate: (context: any) => calls.push(`${name} ${context.getClass().name}`) > 0,
    });
    const subclass = (target: any): any => class Audited extends target {};
    const { state } = await startAdmin(adapter, {
      admin: { guards: [guard('own')], decorators: [subclass, UseGuards(guard('added'))] },
    });

    await state();

    expect(calls).toEqual(['own Audited', 'added Audited']);
  });

  it('say what a resize will not achieve', async () => {
    const factory = new ConnectionFactory();
    const config = { maxTotal: 6, maxTotalPerKey: 3 };
    const { change, state } = await startAdmin(adapter, {
      pools: [{ name: 'tenants', factory, keyed: true, config, budget: fakeBudget() }],
    });
    const pool = (await state()).pools.find(({ keyed }: any) => keyed).id;
    const caveatsOf = async (limits: object) =>
      (await change({ action: 'resize', pool, ...limits })).message.split(').')[1].trim();
    const moot = 'maxTotalPerKey has no effect, because maxTotal is lower.';

    expect(await caveatsOf({ maxTotalPerKey: 20 })).toBe(moot);
    expect(await caveatsOf({ maxTotalPerKey: 30 })).toBe(moot);
    expect(await caveatsOf({ maxTotalPerKey: 4 })).toBe('');
    expect(await caveatsOf({ maxTotal: 2 })).toBe(moot);
    expect(await caveatsOf({ maxTotal: 9 })).toBe('The budget "shop" allows only 6 in all.');
  });

  it('keep the guards and rights of two registrations apart', async () => {
    const locked = PoolAdminModule.register({
      path: 'locked',
      guards: [{ canActivate: () => false }],
    });
    const { get, state } = await startAdmin(adapter, { imports: [locked] });

    expect((await get('/api/locked/state')).status).toBe(403);
    expect((await state()).allowChanges).toBe(true);
  });

  it.each([undefined, 'false', ''])(
    'change nothing with allowChanges: %j',
    async (allowChanges) => {
      const { change, db } = await startAdmin(adapter, { admin: { allowChanges } });

      expect(await change({ action: 'pause' })).toEqual({
        status: 403,
        message: expect.stringContaining('read-only'),
      });
      expect(db.paused).toBe(false);
    },
  );

  it('change nothing for another origin, another instance or a GET, whatever CORS allows', async () => {
    const { change, db, url, get, state } = await startAdmin(adapter, {}, (app) =>
      app.enableCors({ origin: true, credentials: true }),
    );
    const pause = { action: 'pause' };

    for (const headers of [
      {},
      { origin: 'null' },
      { origin: 'http://127.0.0.1:1' },
      { origin: 'http://other.test', 'x-forwarded-host': 'other.test' },
      { origin: url, 'sec-fetch-site': 'same-site' },
    ]) {
      expect((await change(pause, headers)).status).toBe(403);
    }
    expect((await change({ ...pause, replica: 'another' })).status).toBe(409);
    const query = `replica=${(await state()).replica.id}&pool=0&action=pause`;
    expect((await get(`${PAGE}/changes?${query}`, { headers: { origin: url } })).status).toBe(404);
    expect(db.paused).toBe(false);

    const viaProxy = { origin: 'https://public.test', 'sec-fetch-site': 'same-origin' };
    expect((await change(pause, viaProxy)).status).toBe(200);
    expect(db.paused).toBe(true);
  });

  it('make each change, and log it with who made it', async () => {
    const signIn = {
      canActivate: (context: any) => !!(context.switchToHttp().getRequest().user = { id: 7 }),
    };
    const { change, db, factory, logs } = await startAdmin(adapter, {
      admin: { guards: [signIn] },
    });
    const lease = await db.borrow({ holder: 'Importer.run' });
    const waiter = db.borrow();

    await change({ action: 'resize', maxTotal: '2' });
    await (await waiter).release();
    await change({ action: 'pause' });
    await change({ action: 'resume' });
    await change({ action: 'clear' });
    await change({ action: 'revoke', lease: db.holders()[0].id });

    expect(lease.signal.aborted).toBe(true);
    await until(() => expect(factory.made.filter((each) => each.destroyedFor)).toHaveLength(2));
    const suffix = ' on the admin page, by "7" from "127.0.0.1".';
    expect(
      logs.filter((log) => log.endsWith(suffix)).map((log) => log.replace(suffix, '')),
    ).toEqual([
      'Pool "db" was resized (maxTotal from 1 to 2)',
      'Pool "db" was paused',
      'Pool "db" was resumed',
      'Pool "db" was cleared of its idle objects',
      expect.stringMatching(/^Pool "db" had a lease revoked \("Importer.run", held for /),
    ]);
  });

  it('say why a change cannot be made, and make no part of it', async () => {
    const { change, db, logs } = await startAdmin(adapter);

    for (const [query, status, reason] of [
      [{ action: 'resize', maxTotal: '0' }, 400, 'maxTotal is "0"'],
      [{ action: 'resize', maxTotal: '3', minIdle: 'many' }, 400, 'minIdle is "many"'],
      [{ action: 'resize', maxWaitMillis: '1' }, 400, 'Give one of maxTotal'],
      [{ action: 'close' }, 400, 'must be resize, pause'],
      [{ action: 'pause', pool: 'length' }, 404, 'no such pool'],
      [{ action: 'revoke', lease: '99' }, 410, 'already ended'],
    ] as const) {
      expect(await change(query)).toEqual({ status, message: expect.stringContaining(reason) });
    }
    expect([db.config.maxTotal, logs]).toEqual([1, []]);
  });

  it('let the app close while a poll is in flight on a kept-alive connection', async () => {
    const gate = new Gate();
    const guards = [{ canActivate: () => gate.pass().then(() => true) }];
    const { get, close } = await startAdmin(adapter, { admin: { guards } });
    const poll = get(`${PAGE}/state`, { agent: new http.Agent({ keepAlive: true }) });
    await until(() => expect(gate.arrivals).toBe(1));

    const closed = close();
    setTimeout(gate.open, 50);

    expect((await poll).status).toBe(200);
    await closed;
  });
});

it('stays out of the OpenAPI document', async () => {
  const { app } = await startAdmin('Express');

  expect(SwaggerModule.createDocument(app, new DocumentBuilder().build()).paths).toEqual({});
});
