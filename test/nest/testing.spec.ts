import { describe, expect, it, jest } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import {
  GenericObjectPool,
  InjectPooled,
  Pooled,
  PoolModule,
  PoolService,
  UsePooled,
} from 'nestjs-pool';
import { assertNoLeases, overridePoolFactory, withPooled } from 'nestjs-pool/testing';
import { Connection, ConnectionFactory } from './fakes.js';

class Orders {
  @UsePooled('db', { key: ({ args }) => args[0], exclusive: true })
  async find(tenant: string, @Pooled('db') db?: any) {
    return db.query(tenant);
  }

  @UsePooled('cache')
  @UsePooled('db')
  async both(@Pooled('cache') cache?: any, @Pooled('db') db?: any) {
    return [cache.id, db.id];
  }
}

describe('withPooled', () => {
  it('lends the fake to any number of calls, for any key, and never closes it', async () => {
    const db = { query: jest.fn(async (tenant) => `rows of ${String(tenant)}`), close: jest.fn() };
    const orders = new Orders();
    const tenants = Array.from({ length: 20 }, (_, n) => `t${n}`);
    const rows = await withPooled({ db }, () => Promise.all(tenants.map((t) => orders.find(t))));
    expect(rows).toEqual(tenants.map((tenant) => `rows of ${tenant}`));
    expect(db.close).not.toHaveBeenCalled();
  });

  it('nests, and names a pool that has no fake', async () => {
    const both = () => new Orders().both();
    await withPooled({ db: { id: 1 } }, async () => {
      expect(await withPooled({ cache: { id: 2 } }, both)).toEqual([2, 1]);
      await expect(both()).rejects.toThrow('Pool "cache" has no fake');
    });
  });
});

describe('overridePoolFactory', () => {
  @Injectable()
  class Repository {
    constructor(@InjectPooled('db') private readonly db: Connection) {}

    @UsePooled('db', { key: 'a' })
    async whose() {
      return this.db.key;
    }
  }

  const real = {
    create: () => Promise.reject(new Error('real')),
    validate: () => true,
    keyed: true,
  };
  const config = { testOnBorrow: true };

  @Injectable()
  class NeedsMuch {
    constructor(readonly missing: Orders) {}
  }

  it.each([
    ['an object', () => PoolModule.forFeature([{ name: 'db', factory: real, config }])],
    ['a class', () => PoolModule.forFeature([{ name: 'db', factory: NeedsMuch, keyed: true }])],
    [
      'one from other providers',
      () =>
        PoolModule.forFeatureAsync([{ name: 'db', useFactory: () => ({ factory: real, config }) }]),
    ],
  ])('replaces %s, and keeps the settings', async (_kind, feature) => {
    const builder = Test.createTestingModule({
      imports: [PoolModule.forRoot(), feature()],
      providers: [Repository],
    });
    const fake = new ConnectionFactory();
    const module = await overridePoolFactory(builder, 'db', fake).compile();
    expect(await module.get(Repository).whose()).toBe('a');
    await module.close();
    expect(fake.made).toMatchObject([{ destroyedFor: 'closed' }]);
  });
});

describe('assertNoLeases', () => {
  it("names each holder in a module's pools, until they let go", async () => {
    const pools = [{ name: 'db', factory: new ConnectionFactory() }];
    const module = await Test.createTestingModule({
      imports: [PoolModule.forRoot({ pools })],
    }).compile();
    const lease = await module.get(PoolService).get('db').borrow({ holder: 'the import' });
    expect(() => assertNoLeases(module)).toThrow(/Pool "db": held by "the import" for \d+ ms/);
    await lease.release();
    expect(() => assertNoLeases(module)).not.toThrow();
    await module.close();
  });

  it('shows where a pool was borrowed from, if it knows', async () => {
    const pool = new GenericObjectPool(new ConnectionFactory(), {}, { logAbandoned: true });
    const forgetful = () => pool.borrow();
    const lease = await forgetful();
    expect(() => assertNoLeases(pool)).toThrow(/at forgetful/);
    await lease.release();
    await pool.close();
  });
});
