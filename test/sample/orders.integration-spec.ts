import { afterAll, afterEach, beforeAll, beforeEach, expect, it } from '@jest/globals';
import type { INestApplication } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { getPoolToken, PoolModule } from 'nestjs-pool';
import { openSandbox, type Sandbox } from 'nestjs-pool/testing';
import { OrdersModule } from '../../sample/src/orders/orders.module.js';
import { settings } from '../../sample/src/settings.js';
import { describeWithServer } from '../support/servers.js';
import { dropSchemas, newNamespace } from './namespace.js';

describeWithServer('DATABASE_URL', "the sample's orders, each test in a sandbox", (url) => {
  let app: INestApplication;
  let sandbox: Sandbox;

  beforeAll(async () => {
    settings.namespace = newNamespace();
    const imports = [PoolModule.forRoot(), OrdersModule];
    app = (await Test.createTestingModule({ imports }).compile()).createNestApplication();
    app.useLogger(false);
    await app.listen(0, '127.0.0.1');
  });
  beforeEach(async () => {
    sandbox = await openSandbox(app.get(getPoolToken('db')));
  });
  afterEach(() => sandbox.close());
  afterAll(async () => {
    await app.close();
    await dropSchemas(url, settings.namespace);
  });

  async function send(path: string, body?: object) {
    const headers = { 'content-type': 'application/json' };
    const post = body && { method: 'POST', headers, body: JSON.stringify(body) };
    const response = await fetch((await app.getUrl()) + path, post);
    return { status: response.status, body: JSON.parse((await response.text()) || 'null') };
  }

  /** Every test starts with 10,000 in each account. */
  async function balances() {
    const { body } = await send('/accounts');
    return body.slice(0, 2).map(({ balance }) => balance);
  }

  it('pays the shop for an order, and finds the order again', async () => {
    const order = { account: 2, item: 'book', price: 300 };

    const { body } = await send('/orders', order);

    expect((await send(`/orders/${body.id}`)).body).toEqual({ id: body.id, ...order });
    expect(await balances()).toEqual([10_300, 9700]);
  });

  it('takes the payment back if the order cannot be stored', async () => {
    const { status } = await send('/orders', { account: 2, item: null, price: 300 });

    expect(status).toBe(500);
    expect(await balances()).toEqual([10_000, 10_000]);
  });

  it('lets only as many transfers through at once as the balance covers', async () => {
    const transfer = () => send('/accounts/transfers', { from: 2, to: 1, amount: 4000 });

    const answers = await Promise.all([transfer(), transfer(), transfer()]);

    expect(answers.map(({ status }) => status).sort((a, b) => a - b)).toEqual([201, 201, 409]);
    expect(await balances()).toEqual([18_000, 2000]);
  });
});
