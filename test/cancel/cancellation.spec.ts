import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Injectable } from '@nestjs/common';
import { Cancellable, PoolService, Transactional } from 'nestjs-pool';
import { Gate } from '../nest/fakes.js';
import { startContext } from '../nest/start-app.js';

const failure = new Error('The work failed');
const aborted = (signal: AbortSignal) =>
  new Promise<any>((resolve) => {
    if (signal.aborted) resolve(signal.reason);
    signal.addEventListener('abort', () => resolve(signal.reason));
  });

describe('a cancellable block', () => {
  it('settles as its work does, which hears of the cancellation from signal()', async () => {
    const { pools } = await startContext();
    const controller = new AbortController();
    const result = pools.cancellable(() => aborted(pools.signal()), { signal: controller.signal });
    controller.abort('no longer needed');
    expect(await result).toMatchObject({ code: 'CALL_CANCELLED', cause: 'no longer needed' });
  });

  it('is cancelled by its time limit, as people type it', async () => {
    const { pools, db } = await startContext();
    const events: unknown[] = [];
    db.on('cancel', (event) => events.push(event));
    const work = () => pools.run('db', () => aborted(pools.signal('db')));
    const error = await pools.cancellable(work, { timeoutMillis: ' 20ms ' });
    expect(error.message).toContain('timeoutMillis');
    expect(events).toEqual([{ holder: 'PoolService.cancellable', cause: 'timeout' }]);
  });

  it('starts cancelled if its signal has aborted', async () => {
    const { pools } = await startContext();
    const options = { signal: AbortSignal.abort() };
    expect(await pools.cancellable(() => pools.signal().aborted, options)).toBe(true);
  });

  it('cancels its callees, but neither its caller nor an isolated call', async () => {
    const { pools } = await startContext({ db: { config: { maxTotal: 2 } } });
    const isCancelled = () => pools.signal('db').aborted;
    const seen = await pools.cancellable(() =>
      pools.run('db', async () => [
        ...(await pools.cancellable(
          async () => [
            await pools.cancellable(isCancelled),
            await pools.run('db', isCancelled, { isolated: true }),
          ],
          { signal: AbortSignal.abort() },
        )),
        isCancelled(),
      ]),
    );
    expect(seen).toEqual([true, false, false]);
  });

  it("leaves work that outlives it to its caller's cancellation", async () => {
    const { pools } = await startContext();
    const [inner, outer, gate] = [new AbortController(), new AbortController(), new Gate()];
    await pools.cancellable(
      async () => {
        let later!: Promise<AbortSignal>;
        await pools.cancellable(() => void (later = gate.pass().then(() => pools.signal())), {
          signal: inner.signal,
        });
        inner.abort();
        gate.open();
        expect((await later).aborted).toBe(false);
        outer.abort();
        expect((await later).aborted).toBe(true);
      },
      { signal: outer.signal },
    );
  });

  it('keeps its time limit for the branches that still run when another fails', async () => {
    const { pools } = await startContext();
    let branch!: Promise<any>;
    const work = () => Promise.all([(branch = aborted(pools.signal())), Promise.reject(failure)]);
    await expect(pools.cancellable(work, { timeoutMillis: 20 })).rejects.toBe(failure);
    expect((await branch).message).toContain('timeoutMillis');
  });

  it('leaves later work alone if what it left behind had ended by its time limit', async () => {
    const { pools, db } = await startContext();
    const [lease, gate] = [await db.borrow(), new Gate()];
    let later!: Promise<string>;
    const work = () => {
      later = pools
        .run('db', () => 1)
        .then(() => gate.pass())
        .then(() => pools.run('db', () => 'ran'));
      throw failure;
    };
    await expect(pools.cancellable(work, { timeoutMillis: 200 })).rejects.toBe(failure);
    await lease.release();
    await pools.cancellable(() => aborted(pools.signal()), { timeoutMillis: 201 });
    gate.open();
    expect(await later).toBe('ran');
  });

  it('still hears that its lease was revoked', async () => {
    const { pools, db } = await startContext();
    const reason = pools.cancellable(() => pools.run('db', () => aborted(pools.signal('db'))));
    await new Promise((resolve) => db.on('borrow', () => setImmediate(resolve)));
    await db.revoke(db.holders()[0].id);
    expect((await reason).code).toBe('LEASE_ENDED');
  });

  it('withdraws a borrow that is waiting', async () => {
    const { pools, db } = await startContext();
    const lease = await db.borrow();
    const waiting = pools.cancellable(() => pools.run('db', () => 1), { timeoutMillis: 10 });
    await expect(waiting).rejects.toMatchObject({ code: 'CALL_CANCELLED', pool: 'db' });
    expect(db.stats().numWaiters).toBe(0);
    await lease.release();
  });

  it("passes its caller's priority and group on", async () => {
    const { pools, db } = await startContext({
      pools: [{ name: 'outer', factory: { create: () => ({}), destroy() {} } }],
    });
    const inner = () => pools.cancellable(() => pools.run('db', () => db.holders()[0].group));
    expect(await pools.run('outer', inner, { group: 'acme' })).toBe('acme');
  });

  it('reaches the last of 10,000 nested blocks, and of 10,000 that share a signal', async () => {
    const { pools } = await startContext();
    const controller = new AbortController();
    const { signal } = controller;
    const nest = (depth: number) =>
      pools.cancellable(async () => {
        await Promise.resolve();
        if (depth > 0) return nest(depth - 1);
        controller.abort();
        return aborted(pools.signal());
      });
    const wait = () => pools.cancellable(() => aborted(pools.signal()), { signal });
    const all = Array.from({ length: 10_000 }, wait);
    all.push(pools.cancellable(() => nest(10_000), { signal }));
    expect(new Set((await Promise.all(all)).map(({ code }) => code))).toEqual(
      new Set(['CALL_CANCELLED']),
    );
  });
});

describe('the options of cancelling', () => {
  it.each([0, -2, 1.5, NaN, 'soon', {}])('refuse a timeoutMillis of %p', async (value: any) => {
    const { pools } = await startContext();
    const options = { timeoutMillis: value };
    expect(() => Cancellable(options)).toThrow(/timeoutMillis/);
    expect(() => Transactional(options)).toThrow(/timeoutMillis/);
    await expect(pools.cancellable(() => 1, options)).rejects.toThrow(/timeoutMillis/);
  });

  it('refuse a misspelt name, a signal that is none, and work that is no function', async () => {
    const { pools } = await startContext();
    expect(() => Cancellable({ timeout: 5 } as any)).toThrow(/"timeout" is not an option/);
    const signal: any = new AbortController();
    await expect(pools.cancellable(() => 1, { signal })).rejects.toThrow(/an AbortSignal/);
    await expect(pools.cancellable(Promise.resolve() as any)).rejects.toThrow(/not a promise/);
  });

  it('stop start-up for a class with no handlers', async () => {
    @Injectable()
    @Cancellable()
    class Reports {}
    await expect(startContext({ providers: [Reports] })).rejects.toThrow(
      '@Cancellable() is on Reports, which has no handlers',
    );
  });

  it("let a method's limit replace its class's", async () => {
    @Controller()
    @Cancellable({ timeoutMillis: '1h' })
    class Reports {
      constructor(private readonly pools: PoolService) {}

      @Get()
      @Cancellable({ timeoutMillis: 5 })
      async find() {
        return aborted(this.pools.signal());
      }
    }
    const { app } = await startContext({ controllers: [Reports] });
    expect(await app.get(Reports).find()).toMatchObject({ holder: 'Reports.find' });
  });
});
