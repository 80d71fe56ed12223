import { describe, expect, it } from '@jest/globals';
import { Controller, Get, RequestTimeoutException } from '@nestjs/common';
import { StreamableFile, UseInterceptors } from '@nestjs/common';
import { Cancellable, Pooled, UsePooled } from 'nestjs-pool';
import QueryStream from 'pg-query-stream';
import { Subject, switchMap, takeUntil, throwError } from 'rxjs';
import { postgres } from '../integration/postgres-mysql.fixture.js';
import { ADAPTERS, startApp } from '../nest/start-app.js';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { useCancelling } from './fixture.js';

describeWithServer('DATABASE_URL', 'a route with a slow statement', (url) => {
  const suite = useCancelling(postgres, url);
  const { server } = suite;
  const timeIsUp = new Subject<void>();
  const timedOut = timeIsUp.pipe(switchMap(() => throwError(() => new RequestTimeoutException())));
  const write = (db, seconds: number) =>
    db.query(`INSERT INTO ${server.table} SELECT 1 FROM pg_sleep(${seconds})`);

  @Controller()
  @UseInterceptors({ intercept: (_, next) => next.handle().pipe(takeUntil(timedOut)) })
  @UsePooled('db')
  class Routes {
    @Get('write')
    @Cancellable()
    async write(@Pooled('db') db) {
      await write(db, 25);
    }

    @Get('download')
    @Cancellable()
    async download(@Pooled('db') db) {
      return new StreamableFile(db.query(new QueryStream(suite.slow)));
    }

    @Get('plain')
    async plain(@Pooled('db') db) {
      await write(db, 1);
    }
  }

  describe.each(ADAPTERS)('on %s', (adapter) => {
    async function request(path: string) {
      const db = { factory: postgres.factory(suite.relay.url) };
      const app = await startApp(adapter, { controllers: [Routes], db });
      const sessionId = () => app.db.use(server.sessionId);
      const id = await sessionId();
      const opened = app.open(path);
      await until(async () => expect(await suite.isSleeping(id)).toBe(true));
      const expectStored = async (ids: number[]) =>
        expect([await sessionId(), await server.ids(), app.logs]).toEqual([id, ids, []]);
      return { ...opened, expectStored };
    }

    it.each(['/write', '/download'])('is stopped when the client leaves %s', async (path) => {
      const { disconnect, expectStored } = await request(path);
      disconnect();
      await expectStored([]);
    });

    it('is stopped when an interceptor answers 408', async () => {
      const { done, expectStored } = await request('/write');
      timeIsUp.next();
      expect((await done).status).toBe(408);
      await expectStored([]);
    });

    it('runs on without the decorator', async () => {
      const { disconnect, expectStored } = await request('/plain');
      disconnect();
      await expectStored([1]);
      expect(suite.relay.cancels).toBe(0);
    });
  });
});
