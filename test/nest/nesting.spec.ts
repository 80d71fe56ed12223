import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { InjectPooled, Pooled, UsePooled, unwrap } from 'nestjs-pool';
import { Connection, ConnectionFactory, Gate, settle } from './fakes.js';
import { startContext } from './start-app.js';

@Injectable()
class Service {
  constructor(@InjectPooled('db') readonly db: Connection) {}

  @UsePooled('db')
  async shared(work: () => unknown = () => this.db.query()) {
    return work();
  }

  @UsePooled('db', { isolated: true })
  async isolated(work: () => unknown = () => this.db.query()) {
    return work();
  }

  @UsePooled('db', { exclusive: true })
  async exclusive(work: () => unknown) {
    return work();
  }

  @UsePooled('db', { invalidateOn: (error) => error.fatal })
  async wary(work: () => unknown) {
    return work();
  }

  @UsePooled('db', { maxWaitMillis: '0' })
  async impatient() {}

  @UsePooled('db')
  async handle(_unused?: string, @Pooled('db') db?: Connection) {
    return db;
  }
}

async function start(maxTotal = 1) {
  const context = await startContext({ providers: [Service], db: { config: { maxTotal } } });
  return { ...context, service: context.app.get(Service) };
}

const fatal = () => Promise.reject(Object.assign(new Error('fatal'), { fatal: true }));

describe('a nested call', () => {
  it('joins its caller, so a pool of one does not deadlock', async () => {
    const { service, db } = await start();
    expect(await service.shared(() => service.shared(() => service.shared()))).toBe(1);
    expect(db.stats()).toMatchObject({ borrowedCount: 1, numActive: 0 });
  });

  it('keeps the lease although its caller did not await it', async () => {
    const { service, db } = await start();
    const gate = new Gate();
    let late;
    await service.shared(() => {
      late = service.shared(() => gate.pass().then(() => service.db.query()));
    });
    expect(db.stats().numActive).toBe(1);
    gate.open();
    expect(await late).toBe(1);
    expect(db.stats()).toMatchObject({ borrowedCount: 1, numActive: 0 });
  });

  it('borrows afresh when it starts after the lease went back', async () => {
    const { service, db } = await start();
    const gate = new Gate();
    let late;
    await service.shared(() => void (late = gate.pass().then(() => service.shared())));
    gate.open();
    expect(await late).toBe(1);
    expect(db.stats().borrowedCount).toBe(2);
  });

  it("fails, and does not move to another object, once its caller's lease is revoked", async () => {
    const { service, factory } = await start();
    const work = () => (factory.made[0].die(), service.shared());
    await expect(service.shared(work)).rejects.toMatchObject({ code: 'LEASE_ENDED' });
    expect(factory.made).toHaveLength(1);
  });

  it('never sees the object of a concurrent chain', async () => {
    const { service } = await start(5);
    const chain = () =>
      service.shared(async () => {
        const own = service.db.id;
        await settle();
        return (await service.shared()) === own;
      });
    expect(await Promise.all(Array.from({ length: 50 }, chain))).not.toContain(false);
  });

  it('is named as the holder when it borrows', async () => {
    const { service, db } = await start();
    expect(await service.shared(() => db.holders())).toMatchObject([{ holder: 'Service.shared' }]);
  });

  it('takes its own wait limit', async () => {
    const { service, db } = await start();
    await db.borrow();
    await expect(service.impatient()).rejects.toMatchObject({ code: 'POOL_TIMEOUT' });
  });
});

describe('an isolated call', () => {
  it('has an object of its own, which its callees join', async () => {
    const { service } = await start(2);
    const ids = await service.shared(async () => [
      await service.isolated(() => service.shared()),
      await service.shared(),
    ]);
    expect(ids).toEqual([2, 1]);
  });

  it('fails at once, naming the holders, if its callers hold every slot', async () => {
    const { service, db } = await start(2);
    const work = () => service.isolated(() => service.isolated());
    await expect(service.shared(work)).rejects.toMatchObject({
      code: 'POOL_EXHAUSTED',
      message: expect.stringMatching(/"Service.shared".*"Service.isolated"/),
    });
    expect(db.stats().numActive).toBe(0);
  });

  it("does not let work that it left behind into its caller's session", async () => {
    const { service } = await start(2);
    const gate = new Gate();
    let late;
    await service.shared(async () => {
      await service.isolated(() => void (late = gate.pass().then(() => service.shared())));
      gate.open();
      expect(await late).toBe(2);
    });
  });
});

describe('exclusive calls', () => {
  it('take turns on one lease, and let their own callees in', async () => {
    const { service, db } = await start();
    const steps: string[] = [];
    const turn = (name: string) =>
      service.exclusive(async () => {
        steps.push(`${name} begins`);
        await settle();
        await service.exclusive(() => steps.push(`${name} nests`));
        steps.push(`${name} ends`);
      });
    await service.shared(() => Promise.all([turn('a'), turn('b')]));
    expect(steps).toEqual(['a begins', 'a nests', 'a ends', 'b begins', 'b nests', 'b ends']);
    expect(db.stats()).toMatchObject({ borrowedCount: 1, numActive: 0 });
  });

  it('go on after one of them fails, and do not hold up shared calls', async () => {
    const { service } = await start();
    const gate = new Gate();
    await service.shared(async () => {
      const first = service.exclusive(() => gate.pass().then(fatal));
      const second = service.exclusive(() => 'served');
      expect(await service.shared()).toBe(1);
      gate.open();
      await expect(first).rejects.toThrow('fatal');
      expect(await second).toBe('served');
    });
  });

  it('do not run on a lease that was revoked while they waited for their turn', async () => {
    const { service, factory } = await start();
    let ran = false;
    await service.shared(async () => {
      void service.exclusive(() => factory.made[0].die());
      const second = service.exclusive(() => (ran = true));
      await expect(second).rejects.toMatchObject({ code: 'LEASE_ENDED' });
    });
    expect(ran).toBe(false);
  });
});

describe('invalidateOn', () => {
  it('destroys the object for the errors that it picks', async () => {
    const { service, factory } = await start();
    await expect(service.wary(() => Promise.reject(new Error('mild')))).rejects.toThrow('mild');
    expect(factory.made[0].destroyedFor).toBeUndefined();
    await expect(service.wary(fatal)).rejects.toThrow('fatal');
    expect(factory.made[0].destroyedFor).toBe('invalid');
  });

  it.each([
    ['wary', 'shared'],
    ['shared', 'wary'],
  ])(
    'hears of an error that %s catches from %s, and waits for the last user',
    async (outer, inner) => {
      const { service, factory } = await start();
      await service[outer](async () => {
        await service[inner](fatal).catch(() => {});
        expect(factory.made[0].destroyedFor).toBeUndefined();
      });
      expect(factory.made[0].destroyedFor).toBe('invalid');
    },
  );

  it('counts its own failure as a yes, and keeps the original error', async () => {
    const { service, factory } = await start();
    await expect(service.wary(() => Promise.reject(null))).rejects.toBeNull();
    expect(factory.made[0].destroyedFor).toBe('invalid');
  });
});

describe('a handle', () => {
  it('dies with its call, naming the holder', async () => {
    const { service } = await start();
    const handle = await service.handle();
    await expect(handle.query()).rejects.toThrow(/Pool "db".*"Service.handle" has ended/);
  });

  it('keeps the lease while a query that nobody awaited is running', async () => {
    const { service, db } = await start();
    const gate = new Gate();
    await service.shared(() => void service.db.query('', gate.pass()));
    expect(db.stats().numActive).toBe(1);
    gate.open();
    await settle();
    expect(db.stats().numIdle).toBe(1);
  });

  it('passes for the object when injected, and takes its listeners with it', async () => {
    const { service, factory } = await start();
    await service.shared(() => {
      expect(service.db).toBeInstanceOf(Connection);
      expect(service.db.constructor).toBe(Connection);
      expect(unwrap(service.db)).toBe(factory.made[0]);
      service.db.on('notice', () => {});
    });
    expect(factory.made[0].listenerCount('notice')).toBe(0);
  });

  it('never borrows when injected, and survives being looked at outside a call', async () => {
    const { service, db } = await start();
    expect(await Promise.resolve(service.db)).toBe(service.db);
    expect(JSON.stringify(service)).toBe('{"db":{}}');
    expect(() => service.db.query()).toThrow(expect.objectContaining({ code: 'NO_POOL_SCOPE' }));
    expect(db.stats().createdCount).toBe(0);
  });

  it("does not reach the next holder's object from a stale callback", async () => {
    const { service } = await start();
    const gate = new Gate();
    let late;
    await service.shared(() => void (late = gate.pass().then(() => service.db.query())));
    await service.shared(async () => {
      gate.open();
      await expect(late).rejects.toMatchObject({ code: 'LEASE_ENDED' });
    });
  });

  it("does not reach another app's object of the same name", async () => {
    const [one, other] = [await start(), await start()];
    await one.service.shared(async () => {
      expect(() => other.service.db.id).toThrow(/outside any call/);
      await other.service.shared();
    });
    expect(other.db.stats().borrowedCount).toBe(1);
  });
});

describe('several pools on one method', () => {
  @Injectable()
  class Both {
    @UsePooled('db')
    @UsePooled('cache')
    async one(@Pooled('db') db?: Connection, @Pooled('cache') cache?: Connection) {
      return [unwrap(db), unwrap(cache)];
    }

    @UsePooled('cache')
    @UsePooled('db')
    async other() {}
  }

  async function startBoth() {
    const caches = new ConnectionFactory();
    const pools = [{ name: 'cache', factory: caches, config: { maxTotal: 1 } }];
    const context = await startContext({ providers: [Both], pools });
    return { ...context, caches, both: context.app.get(Both) };
  }

  it('are borrowed in one order, whatever the order of the decorators', async () => {
    const { both, factory, caches } = await startBoth();
    const [[db, cache]] = await Promise.all([both.one(), both.other(), both.one(), both.other()]);
    expect(db).toBe(factory.made[0]);
    expect(cache).toBe(caches.made[0]);
  });

  it('are given back when a later one fails', async () => {
    const { both, factory, pools } = await startBoth();
    factory.failure = new Error('down');
    await expect(both.one()).rejects.toMatchObject({ code: 'POOL_CREATE_FAILED' });
    expect(pools.get('cache').stats()).toMatchObject({ borrowedCount: 1, numActive: 0 });
  });
});

describe('PoolService', () => {
  it('runs a block with a handle, and shares it with decorated methods', async () => {
    const { pools, service, db } = await start();
    const block = async (handle) => [await handle.query(), await service.shared(), db.holders()];
    expect(await pools.run('db', block, { holder: 'import' })).toMatchObject([
      1,
      1,
      [{ holder: 'import' }],
    ]);
    expect(db.stats()).toMatchObject({ borrowedCount: 1, numActive: 0 });
  });

  it('gives a signal that aborts when the lease is revoked', async () => {
    const { pools, factory } = await start();
    expect(() => pools.signal('db')).toThrow(/outside any call/);
    await pools.run('db', () => {
      const signal = pools.signal('db');
      factory.made[0].die();
      expect(signal.reason).toMatchObject({ code: 'LEASE_ENDED' });
    });
  });

  it.each([
    ['dv', {}, /Pool "dv" is not registered. The app's pools are: "db"/],
    ['db', { key: 'a' }, /not keyed/],
    ['db', { isolate: true }, /Did you mean isolated/],
  ])('refuses run(%j, work, %j)', async (name, options, message) => {
    const { pools } = await start();
    await expect(pools.run(name, () => {}, options)).rejects.toThrow(message);
  });
});
