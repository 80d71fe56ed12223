import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { Pooled, PoolModule, PoolService, Transactional, UsePooled } from 'nestjs-pool';
import { postgresFactory } from 'nestjs-pool/postgres';
import { overridePoolFactory, withPooled } from 'nestjs-pool/testing';
import { startContext } from './start-app.js';

/** A fake that keeps a status, and so is sent the statements that begin and end transactions. */
function recorder() {
  const sent: string[] = [];
  const query = async (sql: string) => void sent.push(sql);
  return { sent, db: { query, getTransactionStatus: () => 'I' } };
}

@Injectable()
class Orders {
  @Transactional('db')
  async place(sql: string, @Pooled('db') db?: any) {
    await db.query(sql);
    if (sql === 'FAIL') throw new Error('no stock');
  }
}

describe('@Transactional', () => {
  it('runs on a fake, which need know nothing of transactions', async () => {
    const sent: string[] = [];
    const db = { query: (sql: string) => sent.push(sql) };
    await withPooled({ db }, () => new Orders().place('INSERT'));
    expect(sent).toEqual(['INSERT']);
  });

  it('runs on an overridden factory', async () => {
    const { sent, db } = recorder();
    const pools = [{ name: 'db', factory: postgresFactory('postgres://127.0.0.1:1/none') }];
    const builder = Test.createTestingModule({
      imports: [PoolModule.forRoot({ pools })],
      providers: [Orders],
    });
    const app = await overridePoolFactory(builder, 'db', {
      create: () => db,
      destroy() {},
    }).compile();
    await app.init();
    await expect(app.get(Orders).place('FAIL')).rejects.toThrow('no stock');
    await app.close();
    expect(sent).toEqual(['START TRANSACTION', 'FAIL', 'ROLLBACK']);
  });

  it("covers a class's handlers, even one with a @UsePooled() of its own", async () => {
    @Controller()
    @Transactional('db')
    class Handlers {
      @Get('a') async plain() {}
      @Get('b') @UsePooled('db', { maxWaitMillis: 5 }) async tuned() {}
      async helper() {}
    }
    const { sent, db } = recorder();
    const handlers = new Handlers();
    await withPooled({ db }, () =>
      handlers
        .plain()
        .then(() => handlers.tuned())
        .then(() => handlers.helper()),
    );
    expect(sent).toEqual(['START TRANSACTION', 'COMMIT', 'START TRANSACTION', 'COMMIT']);
  });

  it.each([
    [{ isolation: 'snapshot' }, /isolation.*one of 'read uncommitted'/],
    [{ propagation: 'sometimes' }, /propagation.*'requiresNew'/],
    [{ retries: -1 }, /retries/],
    [{ readonly: true }, /Did you mean readOnly/],
    [{ exclusive: true }, /"exclusive" is not an option/],
  ])('refuses %j', (options, message) => {
    expect(() => Transactional('db', options as any)).toThrow(message);
  });

  it('is refused by a pool that is not for SQL', async () => {
    const { pools } = await startContext({});
    await expect(pools.transaction('db', () => {})).rejects.toThrow('postgresFactory()');
  });
});

describe('priority and group', () => {
  @Injectable()
  class Reports {
    constructor(private readonly pools: PoolService) {}

    @UsePooled('db', { priority: '5', group: ({ args }) => args[0] })
    async urgent(_tenant: string, work: () => Promise<unknown>, options?) {
      return this.pools.run('cache', work, options);
    }
  }
  const start = async () => {
    const cache = {
      name: 'cache',
      factory: { create: () => ({}), destroy() {} },
      config: { maxTotal: 1 },
    };
    const context = await startContext({ providers: [Reports], pools: [cache] });
    return { ...context, reports: context.app.get(Reports), cache: context.pools.get('cache') };
  };

  it('reach the pool, and those that nested calls borrow from', async () => {
    const { reports, db, cache } = await start();
    const groups = async () => [db, cache].map((pool) => pool.holders()[0].group);
    expect(await reports.urgent('acme', groups)).toEqual(['acme', 'acme']);
    expect(await reports.urgent('acme', groups, { group: 'own' })).toEqual(['acme', 'own']);
  });

  it("fail a call at once if its callers hold all of its group's share", async () => {
    const { pools, db } = await start();
    await db.reconfigure({ maxTotal: 4, maxPerGroup: 1 });
    const inner = (options) => pools.run('db', () => 'served', { isolated: true, ...options });
    const within = (options?) => pools.run('db', () => inner(options), { group: 'acme' });
    await expect(within()).rejects.toMatchObject({ code: 'POOL_EXHAUSTED' });
    expect(await within({ group: 'other' })).toBe('served');
  });

  it('put a nested call ahead of one that asked earlier', async () => {
    const { reports, pools, db, cache } = await start();
    await db.addObject();
    const lease = await cache.borrow();
    const order: string[] = [];
    const calls = [
      pools.run('cache', () => order.push('usual')),
      reports.urgent('acme', async () => order.push('urgent')),
    ];
    await lease.release();
    await Promise.all(calls);
    expect(order).toEqual(['urgent', 'usual']);
  });
});
