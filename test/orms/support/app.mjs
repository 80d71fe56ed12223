import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Get, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { PoolModule, PoolService } from 'nestjs-pool';

/** Tries `check` until it stops throwing. */
export async function until(check) {
  const deadline = Date.now() + 15_000;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(10);
    }
  }
}

/** Starts an app with the pool `db`, the ORM on it, and one route that has no pool decorator. */
export async function startApp(orm, definition, otherPools = []) {
  let work;
  class Routes {
    async answer() {
      return { result: await work() };
    }
  }
  Get('work')(
    Routes.prototype,
    'answer',
    Object.getOwnPropertyDescriptor(Routes.prototype, 'answer'),
  );
  Controller()(Routes);

  class AppModule {}
  const pools = [{ name: 'db', ...definition }, ...otherPools];
  const imports = [
    PoolModule.forRoot({ pools, shutdownTimeoutMillis: 0 }),
    ...(orm.imports?.() ?? []),
  ];
  Module({ imports, controllers: [Routes] })(AppModule);

  const logs = [];
  const record = (entry) => logs.push(entry);
  const logger = { log() {}, warn: record, error: record };
  const app = await NestFactory.create(AppModule, { logger, abortOnError: false });
  const service = app.get(PoolService);
  const pool = service.get('db');
  // Before the routes are bound, as a provider would be.
  const db = await orm.onPool(pool, app);
  await app.listen(0, '127.0.0.1');
  const url = await app.getUrl();

  return {
    db,
    pool,
    logs,
    pools: service,
    /** Runs `next` in the route. */
    request: (next, options) => {
      work = next;
      return fetch(`${url}/work`, options);
    },
    async close() {
      // The app's shutdown ends any lease that a failed test left, which the ORM would wait for.
      const closed = db.close();
      await Promise.race([closed, sleep(2000, undefined, { ref: false })]);
      await app.close();
    },
  };
}
