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
import { transaction } from 'nestjs-pool/postgres';
import { assertNoLeases, overridePoolFactory, withPooled } from 'nestjs-pool/testing';
import { Connection, ConnectionFactory } from './fakes.js';
import { startContext } from './start-app.js';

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

  it('runs transaction() on a fake that keeps a status', async () => {
    const sent: string[] = [];
    const db = {
      query: async (sql: string) => (sent.push(sql), { rows: [] }),
      getTransactionStatus: () => (sent.includes('START TRANSACTION') ? 'T' : 'I'),
      readyForQuery: true,
    };
    await transaction(db as any, (tx) => tx.query('INSERT'));
    expect(sent).toEqual(['START TRANSACTION', 'INSERT', 'COMMIT']);
  });

  it('nests, and names a pool that has no fake', async () => {
    const both = () => new Orders().both();
    await withPooled({ db: { id: 1 } }, async () => {
      expect(await withPooled({ cache: { id: 2 } }, both)).toEqual([2, 1]);
      await expect(both()).rejects.toThrow('Pool "cache" has no fake');
    });
  });
});

@Injectable()
class Repository {
  constructor(@InjectPooled('db') private readonly db: Connection) {}

  @UsePooled('db', { key: 'a' })
  async whose() {
    return this.db.key;
  }
}

describe('withPooled under a testing module', () => {
  const db = { key: 'fake' };

  it("wins over what Nest's automatic mocking has injected", async () => {
    const builder = Test.createTestingModule({ providers: [Repository] }).useMocker(() => db);
    const repository = (await builder.compile()).get(Repository);
    expect(await withPooled({ db }, () => repository.whose())).toBe('fake');
  });

  it('wins over a real pool', async () => {
    const { app, factory } = await startContext({ providers: [Repository], db: { keyed: true } });
    expect(await withPooled({ db }, () => app.get(Repository).whose())).toBe('fake');
    expect(factory.made).toEqual([]);
  });
});

describe('overridePoolFactory', () => {
  it('fails on a name that matches no pool', async () => {
    const builder = Test.createTestingModule({ imports: [PoolModule.forRoot()] });
    const compiled = overridePoolFactory(builder, 'dbb', new ConnectionFactory()).compile();
    await expect(compiled).rejects.toThrow('Pool "dbb" cannot be overridden');
  });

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
