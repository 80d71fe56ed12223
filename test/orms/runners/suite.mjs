import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { getPoolToken, PoolModule } from 'nestjs-pool';
import { createPgPool, postgresFactory } from 'nestjs-pool/postgres';
import { openSandbox } from 'nestjs-pool/testing';
import request from 'supertest';

/** An app's tests, of which two fail on purpose. `test(title, body, timeoutMillis)` is the runner's. */
export function defineSuite({ beforeAll, beforeEach, afterEach, afterAll, test }) {
  let app, db, sandbox;
  const lateWrite = Promise.withResolvers();
  const add = (id) => db.query('INSERT INTO items (id) VALUES ($1)', [id]);
  const ids = async () => (await db.query('SELECT id FROM items')).rows.map(({ id }) => id);

  class Items {
    async add() {
      await add(1);
    }
  }
  Post()(Items.prototype, 'add', Object.getOwnPropertyDescriptor(Items.prototype, 'add'));
  Controller('items')(Items);

  beforeAll(async () => {
    class AppModule {}
    const pools = [{ name: 'db', factory: postgresFactory(process.env.DATABASE_URL) }];
    Module({ imports: [PoolModule.forRoot({ pools })], controllers: [Items] })(AppModule);
    app = await NestFactory.create(AppModule, { logger: false });
    db = createPgPool(app.get(getPoolToken('db')));
    await app.listen(0, '127.0.0.1');
  }, 30_000);
  beforeEach(async () => {
    sandbox = await openSandbox(app.get(getPoolToken('db')));
  });
  afterEach(() => sandbox.close());
  afterAll(async () => {
    // The runner's own work goes on to the real database.
    await add(9);
    await app.close();
  });

  const startsClean = async () => {
    await request(app.getHttpServer()).post('/items').expect(201);
    assert.deepEqual(await ids(), [1]);
  };

  test('writes', startsClean, 20_000);
  test('throws', () => add(1).then(() => assert.fail('on purpose')), 20_000);
  test('follows one that threw', startsClean, 20_000);
  test('times out', async () => {
    await sleep(1500);
    await add(2).then(lateWrite.resolve, lateWrite.resolve);
  }, 100);
  test('follows one that timed out', async () => {
    assert.equal((await lateWrite.promise).code, 'SANDBOX_ENDED');
    await startsClean();
  }, 20_000);
}
